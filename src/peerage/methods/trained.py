"""The base of the methods that train a network by gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.settings import Fraction
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods.base import Diagnostics, Method, Prediction
from peerage.training.network import Examples, Losses, Network, TrainingConfig, Weights, weights_of

USUAL_BATCH, MIN_STEPS_PER_EPOCH, MAX_STEPS_PER_EPOCH = 8192, 20, 400


class NetworkState(TypedDict):
    network: Weights
    training: Losses


@dataclass(frozen=True)
class NetworkPredictor:
    """For a network that knows its users by id alone, and so takes no other queries."""

    network: Network
    inputs: Callable[[Tensor, Tensor], tuple[Tensor, ...]]  # From users and items, (P,) each.
    batch_size: int

    @torch.no_grad()
    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        parts = (part.split(self.batch_size) for part in self.inputs(users, items))
        values = torch.cat([self.network(*batch) for batch in zip(*parts, strict=True)])
        return Prediction(values, torch.ones_like(users, dtype=torch.bool))


def checkpoint_key(method: Method, train: Ratings) -> str:
    """Equal only for trainings that may resume from each other's checkpoints."""
    return f"{method!r} {train.digest()} {train.side_digest()}"


class Trained(Method):
    """The weights that are best on `validation`, a share of the training ratings, are kept."""

    validation: Fraction = 0.05
    epochs: PositiveInt = 10
    batch_size: PositiveInt | Literal["auto"] = "auto"
    learning_rate: PositiveFloat = 0.02

    def diagnostics(self, state: NetworkState) -> Diagnostics:
        return Diagnostics(losses=state["training"])

    def _train(self, network: Network, train: Ratings, runtime: Runtime) -> NetworkState:
        from peerage.training.loop import train_network

        inner, validation = hold_out(train, self.validation, runtime.seed, keep_everyone=True)
        validation = validation if len(validation) else inner
        config = self._training_config(len(inner), network)
        losses = train_network(
            network,
            Examples(self._training_inputs(inner, runtime), inner.values),
            Examples(self._inputs(inner, validation.users, validation.items), validation.values),
            replace(config, loss_unit=train.values.double().var(correction=0).item() or 1.0),
            runtime,
            checkpoint_key(self, train),
        )
        return {"network": weights_of(network), "training": losses}

    def _inputs(self, known: Ratings, users: Tensor, items: Tensor) -> tuple[Tensor, ...]:
        return users, items

    def _training_inputs(self, inner: Ratings, runtime: Runtime) -> tuple[Tensor, ...]:
        return self._inputs(inner, inner.users, inner.items)

    def _training_config(self, examples: int, network: Network) -> TrainingConfig:
        """A step updates every user's row, so ever more steps would cost ratings x users.

        Small data gets smaller batches, so that it still gets enough steps.
        """
        automatic = max(USUAL_BATCH, examples // MAX_STEPS_PER_EPOCH)
        size = automatic if self.batch_size == "auto" else self.batch_size
        size = min(size, examples // MIN_STEPS_PER_EPOCH + 1)
        return TrainingConfig(self.epochs, size, self.learning_rate)
