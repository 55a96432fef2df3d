"""Where work runs, how much memory it may take, and how it draws random numbers."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, TypeVar

import torch
from pydantic import Field, PositiveFloat, field_validator
from tqdm import tqdm

from peerage.errors import PeerageError
from peerage.settings import Settings

GB = 2**30
MB = 2**20
CPU_MEMORY_GB = 2
GPU_FREE_SHARE = 0.8
# Several kinds of block are alive at once, so each gets a share of the budget.
BLOCK_SHARE = 0.25

Step = TypeVar("Step")


class Runtime(Settings):
    """The seed, the device and the memory budget, which every method obeys."""

    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: str = Field("auto", validate_default=True)
    memory_gb: PositiveFloat | None = None

    @field_validator("device", mode="before")
    @classmethod
    def _existing_device(cls, device: object) -> str:
        name = str(device)
        if name == "auto":
            return "cuda" if torch.cuda.is_available() else "cpu"
        cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if name.startswith("cuda") and not cards:
            raise ValueError("PyTorch finds no CUDA GPU here; use device=cpu")
        if name not in ("cpu", "cuda", *cards):
            raise ValueError(f"should be one of {', '.join(['auto', 'cpu', 'cuda', *cards])}")
        return name

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"

    @cached_property
    def budget(self) -> float:
        """Bytes that the working tensors may take."""
        if self.memory_gb is not None:
            return self.memory_gb * GB
        if self.on_cpu:
            return CPU_MEMORY_GB * GB
        return torch.cuda.mem_get_info(self.device)[0] * GPU_FREE_SHARE

    def generator(self) -> torch.Generator:
        """A fresh stream of random numbers on the device."""
        return torch.Generator(self.device).manual_seed(self.seed)

    def require(self, size: float, purpose: str) -> None:
        """Refuse work that needs more bytes at once than the budget has."""
        if size > self.budget:
            raise PeerageError(
                f"{purpose} needs {size / GB:.2g} GB at once, but memory_gb is "
                f"{self.budget / GB:.2g}; raise it"
            )

    def block_size(self, bytes_each: float, *, cache_mb: float) -> int:
        """How many units of work to do at once. On a CPU, staying in cache beats a large block."""
        self.require(bytes_each, "the smallest block of work")
        limit = self.budget * BLOCK_SHARE
        if self.on_cpu:
            limit = min(limit, cache_mb * MB)
        return max(1, int(limit / max(bytes_each, 1)))


def spans(total: int, size: int) -> list[slice]:
    """Cut range(total) into slices of `size`, the last one shorter.

    >>> spans(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def progress_bar(label: str, total: int | None, *, done: int = 0, steps: Any = None) -> Any:
    """A bar with the time left, shown once the work has lasted two seconds."""
    return tqdm(steps, label, total, initial=done, delay=2, mininterval=1, leave=False)


def progress(steps: Iterable[Step], label: str, total: int | None = None) -> Iterator[Step]:
    return iter(progress_bar(label, total, steps=steps))
