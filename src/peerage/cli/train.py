"""`peerage train`: Hydra composes the config, and `peerage.cli.job` runs it."""

import hashlib
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from peerage.cli import show_notices
from peerage.cli.configs import CONF, plainly, register_installed_methods
from peerage.cli.overrides import FOLDER_KEYS, protect
from peerage.core.errors import PeerageError, Refusal

log = logging.getLogger(__name__)

# For the experiments' configs.
OmegaConf.register_new_resolver(
    "digest", lambda text: hashlib.sha256(text.encode()).hexdigest()[:10]
)
OmegaConf.register_new_resolver("if_null", lambda value, yes, no: yes if value is None else no)


def main(arguments: Sequence[str]) -> None:
    # This is torchrun's variable; asking torch would make --help slow.
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0":
        return _launch(arguments)
    # The other ranks only help: what Hydra and they would write or print is the first one's job.
    logging.disable(logging.WARNING)
    # Hydra wants its overrides side by side, and the last one counts.
    overrides = [n for n, each in enumerate(arguments) if re.match(r"[^-].*=", each)]
    end = max(overrides, default=len(arguments)) + 1
    with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        return _launch(
            [*arguments[:end], *(f"{key}={scratch}" for key in FOLDER_KEYS), *arguments[end:]]
        )


def _launch(arguments: Sequence[str]) -> None:
    # Hydra reads sys.argv, and prints its own tracebacks unless it is told to raise.
    command_line, sys.argv = sys.argv, ["peerage train", *protect(arguments)]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    register_installed_methods(arguments)
    try:
        hydra.main(str(CONF), "train", version_base="1.3")(_job)()
    except (HydraException, OmegaConfBaseException) as error:
        raise PeerageError(plainly(error)) from None
    except Refusal as refusal:
        raise PeerageError(str(refusal)) from None
    finally:
        sys.argv = command_line


def _job(config: DictConfig) -> float | None:
    from peerage.cli.job import run

    if not logging.getLogger("peerage").handlers:
        show_notices()  # A launcher's worker is a new process.
    sweeping = HydraConfig.get().mode == RunMode.MULTIRUN
    # With hydra.job.chdir=true, paths still mean what they meant where they were typed.
    if HydraConfig.get().job.chdir:
        os.chdir(HydraConfig.get().runtime.cwd)
    try:
        return run(config, Path(HydraConfig.get().runtime.output_dir), sweeping=sweeping)
    except (PeerageError, OmegaConfBaseException, OSError) as error:
        message = plainly(error) if isinstance(error, OmegaConfBaseException) else str(error)
        if not sweeping:
            raise Refusal(message) from None
        log.error("This run failed, and the sweep goes on: %s", message)
        raise
