"""What the training loop needs: a network, examples and a recipe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """`forward` maps a batch of each input, (B, ...), to ratings (B,)."""

    def penalty(self) -> Tensor | float:
        """Added to the loss summed over all the training examples."""
        return 0.0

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
class Recipe:
    """With `anneal`, the learning rate warms up and then falls to 0.

    Each epoch is cut into `checks` rounds, and each round ends in validation and a checkpoint.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    anneal: bool = True
    checks: int = 1
    # Gradients are of the loss over this, since Adam's epsilon would swamp very small ones.
    loss_unit: float = 1.0
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss
    order: Callable[[Examples, torch.Generator], Tensor] = shuffled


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
