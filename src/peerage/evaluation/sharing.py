"""Let one pass over the neighbours serve all the runs of a sweep that differ only in k."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Prediction, Predictor, SharesK
from peerage.model.fitted import Fitted

Result = TypeVar("Result")


@dataclass
class Pass:
    """One fold's results under every k, by the name of the step, and each k's share of the time."""

    ks: tuple[int, ...]
    results: dict[str, dict[int, Any]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    def once(
        self, step: str, compute: Callable[[Sequence[int]], Sequence[Result]]
    ) -> dict[int, Result]:
        if step not in self.results:
            started = time.perf_counter()
            self.results[step] = dict(zip(self.ks, compute(self.ks), strict=True))
            self.seconds[step] = (time.perf_counter() - started) / len(self.ks)
        return self.results[step]


@lru_cache(maxsize=1)
def _passes(settings: str, ks: tuple[int, ...]) -> dict[str, Pass]:
    """By the digest of the fold. A sweep's runs come in order, so only the latest are kept."""
    return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedFit(Fitted):
    """Good for one question: its fold's test pairs."""

    shared: Pass

    @classmethod
    def of(
        cls, method: Method, train: Ratings, fold: str, ks: Sequence[int], runtime: Runtime
    ) -> "SharedFit | None":
        """None if the method cannot share a pass, or its k is not among `ks`."""
        if not isinstance(method, SharesK) or method.k not in ks:
            return None
        settings, train = f"{method.changed(k=1)!r} {runtime!r}", train.to(runtime.device)
        shared = _passes(settings, tuple(ks)).setdefault(fold, Pass(tuple(dict.fromkeys(ks))))
        states = shared.once("fit", lambda ks: method.fit_each(train, ks, runtime))
        return cls(method, train, states[method.k], runtime, shared=shared)

    @cached_property
    def predictor(self) -> Predictor:
        return _SharedPredictor(self)

    @property
    def timings(self) -> dict[str, float]:
        seconds = self.shared.seconds
        steps = {f"{step}_seconds": seconds.get(step, 0.0) for step in ("fit", "predict")}
        return steps | {"runs_sharing_time": len(self.shared.ks)}


@dataclass(frozen=True)
class _SharedPredictor:
    fitted: SharedFit

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        fitted, method = self.fitted, cast(SharesK, self.fitted.method)
        arguments = fitted.train, fitted.shared.results["fit"], users, items, fitted.runtime
        return fitted.shared.once("predict", lambda _: method.predict_each(*arguments))[method.k]
