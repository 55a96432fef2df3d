"""What a report draws beyond the metrics: errors by activity, and each family's own picture."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from torch import Tensor

from peerage.core.runtime import GB
from peerage.data.ratings import Ratings
from peerage.evaluation.sharing import Pass, SharedFit
from peerage.methods.genetic import PGA
from peerage.model.fitted import Fitted
from peerage.neighbors.blend import Blend

BANDS, WEIGHT_BINS, AUDIT_GRID = 20, 20, 9
POLL_SECONDS = 0.02


def fold_details(fitted: Fitted, test: Ratings, errors: Tensor) -> dict[str, Any]:
    """From each test rating's absolute error. (N,)."""
    state, train = fitted.state, fitted.train
    details: dict[str, Any] = {"density": len(train) / (train.n_users * train.n_items)}
    for name, counts, at in zip(("users", "items"), train.counts, train.locate(test), strict=True):
        # Band b holds 2^(b - 1) to 2^b - 1 training ratings, and band 0 none.
        bands = torch.frexp((counts[at] * (at >= 0)).double()).exponent.clamp_max(BANDS - 1).cpu()
        totals = (bands.bincount(weights, BANDS).tolist() for weights in (errors.double(), None))
        details[f"error_by_{name}"] = list(totals)
    if "history" in state:
        details["convergence"] = state["history"].tolist()
    if isinstance(fitted.method, PGA):
        details["weights"] = state["weights"].cpu().histc(WEIGHT_BINS, 0, 1).tolist()
    if "svm_weights" in state:
        details["svm"] = dict(zip(state["features"], state["svm_weights"].tolist(), strict=True))
    return details


def mae_with_weights_picked_on_test(fitted: Fitted, test: Ratings, errors: Tensor) -> float | None:
    """A leak on purpose, to audit PGA's paper: each user gets the w that suits their test ratings.

    It makes no predictions and no model. `test` must share the training ratings' index.
    """
    method, train = fitted.method, fitted.train
    if not isinstance(method, PGA) or test.user_ids is not train.user_ids:
        return None
    test = test.to(fitted.runtime.device)
    known = torch.logical_and(*fitted.known(test.users, test.items))
    grid = torch.linspace(0, 1, AUDIT_GRID, device=known.device)

    def least_errors(ks: Sequence[int]) -> list[float]:
        blend = Blend(train, method.similarity, ks, fitted.runtime)
        curves = blend.error_curves(test.select(known), grid, train.scale).sum(dim=2)
        return curves.amin(dim=2).sum(dim=1).tolist()

    shared = fitted.shared if isinstance(fitted, SharedFit) else Pass((method.k,))
    least = shared.once("audit", least_errors)[method.k]
    return (least + errors[~known.cpu()].sum().item()) / len(test)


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
