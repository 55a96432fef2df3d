"""Predict ratings and recommend items by learning whose opinions count.

>>> import peerage
>>> model = peerage.KNN(k=10).fit(peerage.load_dataset("demo"))
>>> list(model.predict(1, 2).columns)
['user', 'item', 'prediction', 'source']
"""

import os
from importlib import import_module
from typing import Any

from peerage.core.errors import PeerageError as PeerageError
from peerage.methods import METHODS

# Intel's and LLVM's OpenMP would spin for 200 ms after each operation, which ruins a busy machine.
# They read this as PyTorch loads. `core.threads` looks after GNU's, which Linux wheels use.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("KMP_BLOCKTIME", "0")

# Names load on first use, so that `peerage --help` does not wait for torch.
_HOMES = {
    "Ratings": "data.ratings",
    "read_ratings": "data.ratings",
    "load_dataset": "data.datasets",
    "with_items": "data.side",
    "with_reviews": "data.side",
    "Model": "model.model",
    "load": "model.classes",
}
_METHOD_NAMES = {target.rpartition(".")[2]: name for name, target in METHODS.items()}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"peerage.{_HOMES[name]}"), name)
    if name in _METHOD_NAMES:
        return import_module("peerage.model.classes").model_class(_METHOD_NAMES[name])
    if name == "__version__":
        return import_module("importlib.metadata").version("peerage")
    raise AttributeError(f"module 'peerage' has no attribute '{name}'")


def __dir__() -> list[str]:
    return ["PeerageError", *_HOMES, *_METHOD_NAMES]
