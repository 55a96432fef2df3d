"""Give each core its own blocks, for work that PyTorch does on one thread or in small steps."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Block = TypeVar("Block")
Result = TypeVar("Result")


def side_by_side(
    work: Callable[[Block], Result], blocks: Sequence[Block], on_cpu: bool
) -> list[Result]:
    """`work` must be safe in threads, and runs with gradients on whatever the caller has set."""
    threads = torch.get_num_threads() if on_cpu and len(blocks) > 1 else 1
    return list((_pool(threads).map if threads > 1 else map)(work, blocks))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Each worker keeps PyTorch to one thread, or their teams would fight over the cores."""
    pool, started = ThreadPoolExecutor(threads, "peerage"), threading.Barrier(threads)

    def start(_: int) -> None:
        torch.get_num_threads()  # A thread's first call would undo the next one.
        torch.set_num_threads(1)
        started.wait()

    list(pool.map(start, range(threads)))
    # Each thread has its own count, but the latest call also sets that of future threads.
    torch.set_num_threads(threads)
    return pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
