"""What a report draws beyond the metrics: errors by activity, an audit, and peak memory."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor

from peerage.core.runtime import GB, Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Audited
from peerage.model.fitted import Fitted

BANDS = 20
POLL_SECONDS = 0.02


def errors_by_activity(train: Ratings, test: Ratings, errors: Tensor) -> dict[str, Any]:
    """From each test rating's absolute error. (N,)."""
    details: dict[str, Any] = {}
    sides = zip(("users", "items"), train.counts, train.locate(test), strict=True)
    for name, counts, at in sides:
        # Band b holds 2^(b - 1) to 2^b - 1 training ratings, and band 0 none.
        bands = torch.frexp((counts[at] * (at >= 0)).cpu().double()).exponent.clamp_max(BANDS - 1)
        totals = (bands.bincount(weights, BANDS).tolist() for weights in (errors.double(), None))
        details[f"error_by_{name}"] = list(totals)
        raters = (test.users.cpu() * BANDS + bands).unique() % BANDS
        details[f"raters_by_{name}"] = raters.bincount(minlength=BANDS).tolist()
    return details


def mae_picked_on_test(
    fitted: Fitted, audited: Audited, test: Ratings, errors: Tensor
) -> float | None:
    """A leak on purpose, to check a paper's claim. `test` must share the training index."""
    if test.user_ids is not fitted.train.user_ids:
        return None
    test = test.to(fitted.runtime.device)
    known = torch.logical_and(*fitted.known(test.users, test.items))
    total = audited.audit(fitted.train, test.select(known), fitted.runtime)
    return (total + errors[~known.cpu()].sum().item()) / len(test)


@contextmanager
def watching_memory(record: dict[str, Any], runtime: Runtime) -> Iterator[None]:
    """Sets `peak_gb` and, on a card, `card_peak_gb`: the most that was added meanwhile."""
    _release_free_memory()
    process, done, on_card = psutil.Process(), threading.Event(), runtime.device.startswith("cuda")
    before = process.memory_info().rss
    sizes = [before]
    if on_card:
        card_before = torch.cuda.memory_allocated(runtime.device)
        torch.cuda.reset_peak_memory_stats(runtime.device)

    def watch() -> None:
        while True:
            sizes[0] = max(sizes[0], process.memory_info().rss)
            if done.wait(POLL_SECONDS):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        record["peak_gb"] = (sizes[0] - before) / GB
    if on_card:
        record["card_peak_gb"] = (
            torch.cuda.max_memory_allocated(runtime.device) - card_before
        ) / GB


def _release_free_memory() -> None:
    """glibc keeps what a sweep's earlier runs freed, and this run would reuse it unseen."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
