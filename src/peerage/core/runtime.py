"""Where work runs, how much memory it may take, and how it draws random numbers."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from decimal import ROUND_CEILING, Context
from functools import cache, cached_property
from typing import Annotated, Any, TypeVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat, ValidationInfo, field_validator
from torch import Tensor
from tqdm import tqdm

from peerage.core import ranks
from peerage.core.errors import PeerageError
from peerage.core.settings import Settings
from peerage.core.threads import share_cpu

FLOAT, MB, GB = 4, 2**20, 2**30
CPU_MEMORY_GB = 2
GPU_FREE_SHARE = 0.8
# Several kinds of block are alive at once, so each gets a share of the budget.
BLOCK_SHARE = 0.25

Step = TypeVar("Step")

log = logging.getLogger(__name__)


class Runtime(Settings):
    """The seed, the device and the memory budget, which every method obeys.

    With `distributed`, every rank under `torchrun` must make the same calls, and shares the work.
    """

    distributed: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: str = Field(default="auto", validate_default=True)
    memory_gb: PositiveFloat | None = None

    @field_validator("device", mode="before")
    @classmethod
    def _existing_device(cls, device: object) -> str:
        name = str(device)
        if name == "auto":
            return "cuda" if torch.cuda.is_available() and _card_runs_kernels() else "cpu"
        cards = card_names()
        if name.startswith("cuda") and not cards:
            raise ValueError("PyTorch finds no CUDA GPU here; use device=cpu")
        if name not in ("cpu", *cards):
            raise ValueError(f"should be one of {', '.join(['auto', 'cpu', *cards])}")
        return name

    @field_validator("device")
    @classmethod
    def _own_device(cls, device: str, given: ValidationInfo) -> str:
        share_cpu()
        return ranks.join(device) if given.data.get("distributed") else device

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
        # The driver counts the blocks that PyTorch keeps for reuse as taken.
        kept = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return (torch.cuda.mem_get_info(self.device)[0] + kept) * GPU_FREE_SHARE

    @property
    def exact_products(self) -> bool:
        """Whether matrix products keep all of float32, which TF32 and autocast give up."""
        backend = torch.backends.mkldnn if self.on_cpu else torch.backends.cuda
        lossy = torch.is_autocast_enabled("cpu" if self.on_cpu else "cuda")
        return not lossy and backend.matmul.fp32_precision in ("none", "ieee")

    def filled(self, shape: Sequence[int], value: float | bool) -> Tensor:
        """A large float32 or bool tensor. NumPy asks for huge pages, which suit random access."""
        if self.on_cpu:
            kind = bool if isinstance(value, bool) else np.float32
            return torch.from_numpy(np.empty(shape, kind)).fill_(value)
        return torch.full(shape, value, device=self.device)

    def map_sharded(self, rows: Tensor, work: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
        """`work` on all the positions of `rows` (P,), each rank doing those of some rows."""
        if self.distributed:
            return ranks.over_ranks(rows, work)
        return list(work(torch.arange(len(rows), device=rows.device)))

    def broadcast(self, value: ranks.Value) -> ranks.Value:
        """What the first rank found, such as whether a file exists."""
        return ranks.from_first(value) if self.distributed else value

    @property
    def is_rank_zero(self) -> bool:
        """Whether this process keeps the files that its ranks share."""
        return not self.distributed or ranks.is_first()

    def clock(self) -> float:
        """Seconds, read once the device has finished its work."""
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def generator(self) -> torch.Generator:
        """A fresh stream of random numbers on the device."""
        return torch.Generator(self.device).manual_seed(self.seed)

    def require(self, size: float, purpose: str) -> None:
        """Refuse work that needs more bytes at once than the budget has."""
        if size > self.budget:
            needed = Context(prec=2, rounding=ROUND_CEILING).create_decimal_from_float(size / GB)
            raise PeerageError(
                f"{purpose} needs memory_gb={needed:f} or more, and has {self.budget / GB:.2g}"
            )

    def block_size(self, bytes_each: float, *, cache_mb: float) -> int:
        """How many units of work to do at once. On a CPU, staying in cache beats a large block."""
        self.require(bytes_each, "the smallest block of work")
        limit = self.budget * BLOCK_SHARE
        if self.on_cpu:
            limit = min(limit, cache_mb * MB)
        return max(1, int(limit / max(bytes_each, 1)))


def card_names() -> list[str]:
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cuda", *numbered] if numbered else []


@cache
def _card_runs_kernels() -> bool:
    """`is_available` is true even of a card that this build of PyTorch has no code for."""
    try:
        torch.ones(
            2, device=f"cuda:{os.environ['LOCAL_RANK']}" if ranks.launched() else "cuda"
        ).sum().item()
    except (RuntimeError, AssertionError) as error:
        log.warning("PyTorch cannot use the GPU, so the CPU is used: %s", str(error).split("\n")[0])
        return False
    return True


def spans(total: int, size: int, start: int = 0) -> list[slice]:
    """Cut range(start, total) into slices of `size`, the last one shorter.

    >>> spans(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(first, min(first + size, total)) for first in range(start, total, size)]


def evenly_spaced(indices: Tensor, count: int) -> Tensor:
    """At most `count` of the indices, evenly spaced.

    >>> evenly_spaced(torch.arange(10), 4)
    tensor([0, 2, 5, 7])
    """
    count = min(count, len(indices))
    return indices[torch.arange(count, device=indices.device) * len(indices) // max(count, 1)]


def progress_bar(
    label: str, total: int | None, *, done: int = 0, steps: Any = None, **style: Any
) -> Any:
    """A bar with the time left, shown on a terminal once the work has lasted two seconds."""
    hidden = None if ranks.is_first() else True  # With None, tqdm hides it if output is redirected.
    style |= {"delay": 2, "mininterval": 1, "leave": False, "disable": hidden}
    return tqdm(steps, label, total, initial=done, **style)


def progress(steps: Sequence[Step], label: str) -> Iterator[Step]:
    """Making a bar takes as long as a small request, so a single step gets none."""
    return iter(progress_bar(label, len(steps), steps=steps) if len(steps) > 1 else steps)
