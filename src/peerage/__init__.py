"""Predict ratings and recommend items by learning whose opinions count.

>>> import peerage
>>> model = peerage.KNN(k=10).fit(peerage.load_dataset("demo"))
>>> list(model.predict(1, 2).columns)
['user', 'item', 'prediction', 'source']
"""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from peerage.core.errors import PeerageError as PeerageError
from peerage.methods import METHODS

# Intel's and LLVM's OpenMP would spin for 200 ms after each operation, which ruins a busy machine.
# They read this as PyTorch loads. `core.threads` looks after GNU's, which Linux wheels use.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("KMP_BLOCKTIME", "0")
# Huge pages spare a large tensor most of its page faults. PyTorch reads this at its first tensor.
if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

if TYPE_CHECKING:
    from peerage.data.datasets import load_dataset as load_dataset
    from peerage.data.events import EventLog as EventLog
    from peerage.data.ratings import Ratings as Ratings
    from peerage.data.ratings import read_events as read_events
    from peerage.data.ratings import read_ratings as read_ratings
    from peerage.data.side import with_items as with_items
    from peerage.data.side import with_reviews as with_reviews
    from peerage.data.side import with_users as with_users
    from peerage.data.splits import Given as Given
    from peerage.data.splits import Holdout as Holdout
    from peerage.data.splits import KFold as KFold
    from peerage.data.splits import LeaveLast as LeaveLast
    from peerage.data.splits import NewItems as NewItems
    from peerage.data.splits import NewUsers as NewUsers
    from peerage.data.splits import PerUser as PerUser
    from peerage.data.splits import Temporal as Temporal
    from peerage.estimators import *  # noqa: F403
    from peerage.evaluation.external import External as External
    from peerage.evaluation.study import cross_validate as cross_validate
    from peerage.evaluation.study import score as score
    from peerage.model.model import Model as Model
    from peerage.report.comparison import compare as compare

    __version__: str
else:
    # Names load on first use, so that `peerage --help` does not wait for torch.
    _MODULES = {
        "load_dataset": "data.datasets",
        "EventLog": "data.events",
        **dict.fromkeys(["Ratings", "read_events", "read_ratings"], "data.ratings"),
        **dict.fromkeys(["with_items", "with_reviews", "with_users"], "data.side"),
        **dict.fromkeys(
            ["load", *(path.split(".")[-1] for path in METHODS.values())], "estimators"
        ),
        "Model": "model.model",
        **dict.fromkeys(["Given", "Holdout", "KFold", "LeaveLast"], "data.splits"),
        **dict.fromkeys(["NewItems", "NewUsers", "PerUser", "Temporal"], "data.splits"),
        **dict.fromkeys(["cross_validate", "score"], "evaluation.study"),
        "External": "evaluation.external",
        "compare": "report.comparison",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(import_module(f"peerage.{_MODULES[name]}"), name)
        if name == "__version__":
            return import_module("importlib.metadata").version("peerage")
        raise AttributeError(f"module 'peerage' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return ["PeerageError", *_MODULES]
