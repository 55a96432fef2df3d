"""Train a network with Lightning: validate, keep the best checkpoint, log to CSV, and resume."""

import logging
import math
import os
import shutil
import signal
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.strategies import DDPStrategy

from peerage.core.errors import PeerageError
from peerage.core.files import tensor_digest, writable_cache_folder
from peerage.core.runtime import Runtime
from peerage.training.module import Regressor
from peerage.training.network import Examples, Losses, Network, TrainingConfig, seeded

log = logging.getLogger(__name__)


def train_network(
    network: Network,
    examples: Examples,
    validation: Examples,
    config: TrainingConfig,
    runtime: Runtime,
    key: str,
) -> Losses:
    """Leave the network with its best weights on `validation`, and return its losses.

    Checkpoints live in the cache until training ends. A later call resumes from them if it has
    the same starting weights and `key`, which must cover the data and the settings.
    """
    module = Regressor(network.train(), examples, validation, config, runtime)
    device = torch.device(runtime.device).type
    folder = _checkpoint_folder(network, f"{key} {runtime.seed} {device} {module.ranks}")
    lock = FileLock(f"{folder}.lock") if runtime.is_rank_zero else nullcontext()
    with lock, seeded(runtime.seed, runtime.device), _contained():
        best, last = folder / "best.ckpt", folder / "last.ckpt"
        if runtime.is_rank_zero and not (_is_whole(best) and _is_whole(last)):
            shutil.rmtree(folder, ignore_errors=True)
        if resuming := runtime.broadcast(last.exists()):
            log.info("Resuming from %s", last)
        trainer = _trainer(folder, module.rounds, runtime)
        try:
            trainer.fit(module, ckpt_path=last if resuming else None, weights_only=True)
        except SystemExit:
            # Lightning answers Ctrl-C by ending the process, which a library may not do.
            if trainer.interrupted:
                raise KeyboardInterrupt from None
            raise
        kept = (
            torch.load(best, "cpu", weights_only=True)["state_dict"] if runtime.is_rank_zero else {}
        )
        module.load_state_dict(runtime.broadcast(kept))
        if runtime.is_rank_zero:
            shutil.rmtree(folder)
    if not any(math.isfinite(row["validation_loss"] or 0) for row in module.history[1:]):
        raise PeerageError("training diverged; lower method.learning_rate")
    network.to(runtime.device).eval()
    return module.history


def _checkpoint_folder(network: Network, key: str) -> Path:
    name = tensor_digest(key, network.state_dict().values())[:20]
    return writable_cache_folder("checkpoints") / name


def _is_whole(checkpoint: Path) -> bool:
    """A checkpoint is a zip, with checksums that torch does not look at."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def _trainer(folder: Path, rounds: int, runtime: Runtime) -> Trainer:
    def keeping(name: str, monitor: str | None) -> ModelCheckpoint:
        return ModelCheckpoint(
            folder,
            name,
            monitor,
            save_weights_only=monitor is not None,
            save_on_train_epoch_end=True,
            enable_version_counter=False,
        )

    return Trainer(
        **_placement(runtime),
        max_epochs=rounds,
        reload_dataloaders_every_n_epochs=1,
        callbacks=[keeping("best", "validation_loss"), keeping("last", None)],
        logger=CSVLogger(folder, name="log"),
        deterministic=not runtime.on_cpu or None,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _placement(runtime: Runtime) -> dict[str, Any]:
    device = torch.device(runtime.device)
    if not runtime.distributed:
        # Under Slurm, each job of a sweep is its own training, not a rank of one.
        devices = 1 if device.index is None else [device.index]
        return {"accelerator": device.type, "devices": devices, "plugins": [LightningEnvironment()]}
    here = int(os.environ["LOCAL_WORLD_SIZE"])
    return {
        "accelerator": device.type,
        "devices": here,
        "num_nodes": torch.distributed.get_world_size() // here,
        "plugins": [TorchElasticEnvironment()],
        "strategy": DDPStrategy(find_unused_parameters=True, broadcast_buffers=False),
        "use_distributed_sampler": False,  # The module cuts each batch itself.
    }


@contextmanager
def _contained() -> Iterator[None]:
    """Hush Lightning's advice, and undo the settings that it changes for the whole process."""
    logs = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels, on_interrupt = [each.level for each in logs], signal.getsignal(signal.SIGINT)
    deterministic = torch.are_deterministic_algorithms_enabled()
    for each in logs:
        each.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for each, level in zip(logs, levels, strict=True):
            each.setLevel(level)
        if torch.are_deterministic_algorithms_enabled() != deterministic:
            torch.use_deterministic_algorithms(deterministic)
        if signal.getsignal(signal.SIGINT) != on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)
