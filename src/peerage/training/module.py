"""The LightningModule that regresses ratings with any network."""

import math
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from peerage.core.runtime import Runtime, progress_bar
from peerage.training.network import Examples, Losses, Network, TrainingConfig, reseed

WARM_UP = 0.1


class Regressor(LightningModule):
    """A Lightning epoch is one round of the training config.

    A round's batches and dropout follow from its number alone, so a resumed run repeats them.
    Ranks share each batch, so their mean gradient is the one that a single process would find.
    """

    def __init__(
        self,
        network: Network,
        examples: Examples,
        validation: Examples,
        config: TrainingConfig,
        runtime: Runtime,
    ) -> None:
        super().__init__()
        self.network, self.examples, self.validation = network, examples, validation
        self.config, self.runtime = config, runtime
        batches = math.ceil(len(examples.targets) / config.batch_size)
        self.checks = min(config.checks, batches)
        self.rounds, self.steps = config.epochs * self.checks, config.epochs * batches
        self.history: Losses = []
        self.ranks = torch.distributed.get_world_size() if runtime.distributed else 1

    def configure_optimizers(self) -> Any:
        config = self.config
        optimizer = torch.optim.AdamW(
            self.network.parameter_groups(),
            lr=config.learning_rate,
            weight_decay=config.weight_decay,
            fused=True,
        )

        def factor(step: int) -> float:
            rising = (step + 1) / (WARM_UP * self.steps)
            falling = (1 - step / self.steps) / (1 - WARM_UP)
            return min(rising, falling, 1)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def train_dataloader(self) -> DataLoader[Any]:
        epoch, check = divmod(self.current_epoch, self.checks)
        generator = torch.Generator(self.runtime.device).manual_seed(self._seed(epoch))
        batches = self.config.order(self.examples, generator).split(self.config.batch_size)
        chosen: Any = batches[check :: self.checks]
        return DataLoader(chosen, batch_size=None, generator=torch.Generator())

    def loss(self, rows: Tensor) -> Tensor:
        inputs, targets = self.examples.take(rows)
        return self.config.loss(self.network(*inputs), targets)

    def training_step(self, rows: Tensor) -> Tensor:
        own = rows.tensor_split(self.ranks)[self.global_rank]
        # A rank that is left no example takes part with no weight.
        loss = len(own) * self.ranks / len(rows) * self.loss(own if len(own) else rows)
        self._losses.append(loss.detach())
        self._bar.update()
        return loss / self.config.loss_unit

    @torch.no_grad()
    def on_before_optimizer_step(self, optimizer: Any) -> None:
        """Add the penalties' gradients in one pass over each table. Autograd takes several."""
        share = 2 / len(self.examples.targets) / self.config.loss_unit
        for weights, costs in self.network.penalties():
            assert weights.grad is not None
            weights.grad.addcmul_(weights, costs, value=share)

    @torch.no_grad()
    def validation_loss(self) -> float:
        self.network.eval()
        batches = zip(
            *(part.split(self.config.batch_size) for part in self.validation.inputs), strict=True
        )
        predictions = torch.cat([self.network(*inputs) for inputs in batches])
        self.network.train()
        return self.config.loss(predictions, self.validation.targets).item()

    def on_train_start(self) -> None:
        self._bar = progress_bar("training", self.steps, done=self.global_step)
        if not self.history:
            self._record(0, None)

    def on_train_epoch_start(self) -> None:
        reseed(self._seed(self.current_epoch) + self.global_rank, self.runtime.device)
        self._losses: list[Tensor] = []

    def on_train_epoch_end(self) -> None:
        loss = self.trainer.strategy.reduce(torch.stack(self._losses).mean(), reduce_op="mean")
        self._record(self.current_epoch + 1, loss.item())

    def on_train_end(self) -> None:
        self._bar.close()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]

    def _record(self, rounds: int, training_loss: float | None) -> None:
        loss = self.validation_loss()
        row = {"training_loss": training_loss, "validation_loss": loss}
        self.history.append({"epoch": rounds / self.checks, **row})
        if training_loss is not None:
            self.log_dict({"training_loss": training_loss, "validation_loss": loss})

    def _seed(self, number: int) -> int:
        return self.runtime.seed + 7919 * (number + 1)
