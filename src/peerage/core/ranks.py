"""Share one fit among the processes that `torchrun` starts. Each holds all the ratings."""

import atexit
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")

# A rank waits this long for the slowest to finish its share.
PATIENCE = timedelta(hours=24)


def launched() -> bool:
    """Whether this process is one of several under `torchrun`."""
    return distributed.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1


def is_first() -> bool:
    """The first rank alone prints and writes."""
    return not launched() or os.environ["RANK"] == "0"


def join(device: str) -> str:
    """Connect to the other ranks, unless that has been done. Returns this rank's own device."""
    if not distributed.is_torchelastic_launched():
        raise ValueError("distributed=True needs the processes to be started by torchrun")
    if device != "cpu":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo" if device == "cpu" else "nccl", timeout=PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return device


def from_first(value: Value) -> Value:
    """The first rank's value, on every rank."""
    values = [value]
    distributed.broadcast_object_list(values)
    return values[0]


def over_ranks(rows: Tensor, work: Callable[[Tensor], Sequence[Tensor]]) -> list[Tensor]:
    """Deal the distinct `rows` (P,) out, and give every rank the results of all.

    `work` takes some positions (n,) in `rows`, and returns tensors (n, ...).
    """
    distinct, places = rows.unique(return_inverse=True)
    if len(distinct) < distributed.get_world_size():
        return list(work(torch.arange(len(rows), device=rows.device)))
    own = (places % distributed.get_world_size() == distributed.get_rank()).nonzero().squeeze(1)
    wholes = [
        part.new_zeros(len(rows), *part.shape[1:]).index_copy_(0, own, part) for part in work(own)
    ]
    for whole in wholes:
        # Only one rank has more than 0 in each place, so the sum is exact.
        distributed.all_reduce(whole)
    return wholes
