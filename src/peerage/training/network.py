"""What the training loop needs: a network, examples and a training config."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from peerage.core.runtime import Runtime

Weights = dict[str, Tensor]
# A row for each round of training: epoch, training_loss and validation_loss.
Losses = list[dict[str, float | None]]
Built = TypeVar("Built", bound="Network")


class Network(nn.Module):
    """`forward` maps a batch of each input, (B, ...), to ratings (B,)."""

    def penalties(self) -> list[tuple[nn.Parameter, Tensor]]:
        """Parameters w with costs c. The summed loss of all examples gains the sum of c w^2."""
        return []

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For AdamW. A group may set its own `lr` and `weight_decay`."""
        return [{"params": list(self.parameters())}]


class Examples(NamedTuple):
    inputs: tuple[Tensor, ...]  # (N, ...) each
    targets: Tensor  # (N,)

    def take(self, rows: Tensor) -> "Examples":
        inputs = tuple(values.index_select(0, rows) for values in self.inputs)
        return Examples(inputs, self.targets.index_select(0, rows))


def shuffled(examples: Examples, generator: torch.Generator) -> Tensor:
    return torch.randperm(len(examples.targets), generator=generator, device=generator.device)


@dataclass(frozen=True)
class TrainingConfig:
    """The learning rate warms up and then falls to 0.

    Each epoch is cut into `checks` rounds, and each round ends in validation and a checkpoint.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    checks: int = 1
    # Gradients are of the loss over this, since Adam's epsilon would swamp very small ones.
    loss_unit: float = 1.0
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss
    order: Callable[[Examples, torch.Generator], Tensor] = shuffled


def initialized(make: Callable[[], Built], runtime: Runtime) -> Built:
    """A network with the same starting weights on any device."""
    with seeded(runtime.seed), torch.device("cpu"):
        network = make()
    return network.to(runtime.device).eval()


def restored(make: Callable[[], Built], weights: Weights, runtime: Runtime) -> Built:
    """A network for predicting, which shares its tensors with `weights`."""
    network = initialized(make, runtime)
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)


def weights_of(network: Network) -> Weights:
    return {name: tensor.detach() for name, tensor in network.state_dict().items()}


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Layers and dropout draw from torch's global streams, which are put back afterwards."""
    with torch.random.fork_rng([] if device == "cpu" else range(torch.cuda.device_count())):
        reseed(seed, device)
        yield


def reseed(seed: int, device: str) -> None:
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        torch.cuda.manual_seed_all(seed)
