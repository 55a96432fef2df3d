"""What a report draws beyond the metrics: errors by activity, an audit, and peak memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor

from peerage.core.runtime import GB
from peerage.data.ratings import Ratings
from peerage.methods.base import Audited
from peerage.model.fitted import Fitted

BANDS = 20
POLL_SECONDS = 0.02


def errors_by_activity(train: Ratings, test: Ratings, errors: Tensor) -> dict[str, Any]:
    """From each test rating's absolute error. (N,)."""
    details: dict[str, Any] = {}
    for name, counts, at in zip(("users", "items"), train.counts, train.locate(test), strict=True):
        # Band b holds 2^(b - 1) to 2^b - 1 training ratings, and band 0 none.
        bands = torch.frexp((counts[at] * (at >= 0)).cpu().double()).exponent.clamp_max(BANDS - 1)
        totals = (bands.bincount(weights, BANDS).tolist() for weights in (errors.double(), None))
        details[f"error_by_{name}"] = list(totals)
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
def watching_memory(record: dict[str, Any]) -> Iterator[None]:
    """Sets `peak_gb`: the most that the whole process held meanwhile."""
    process, done, sizes = psutil.Process(), threading.Event(), [0]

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
        record["peak_gb"] = sizes[0] / GB
