"""Let one pass over the neighbours serve all the runs of a sweep that differ only in k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Prediction
from peerage.methods.shared_k import SharesAudit, SharesK
from peerage.model.fitted import Fitted

Result = TypeVar("Result")


@dataclass
class _Results:
    """One fold's results under every k, by the name of the step, and each k's share of the time."""

    by_step: dict[str, dict[int, Any]] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)


@lru_cache(maxsize=1)
def _results_by_fold(settings: str, ks: tuple[int, ...]) -> dict[str, _Results]:
    """A sweep's runs come in order, so only the latest settings' results are kept."""
    return {}


@dataclass(frozen=True)
class SharedPass:
    """One run's part in a shared pass. As a predictor, it answers its fold's test pairs alone."""

    method: SharesK
    ks: tuple[int, ...]
    train: Ratings
    runtime: Runtime
    results: _Results

    @classmethod
    def of(
        cls, method: Method, train: Ratings, fold: str, ks: Sequence[int], runtime: Runtime
    ) -> Self | None:
        """None if the method cannot share a pass, or its k is not among `ks`."""
        if not isinstance(method, SharesK) or method.k not in ks:
            return None
        distinct = tuple(dict.fromkeys(ks))
        folds = _results_by_fold(f"{method.changed(k=1)!r} {runtime!r}", distinct)
        return cls(
            method, distinct, train.to(runtime.device), runtime, folds.setdefault(fold, _Results())
        )

    def fit(self) -> Fitted:
        state = self._once("fit", lambda: self.method.fit_each(self.train, self.ks, self.runtime))
        return Fitted.of(cast(Method, self.method), self.train, state, self.runtime, predictor=self)

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        arguments = self.train, self.results.by_step["fit"], users, items, self.runtime
        return self._once("predict", lambda: self.method.predict_each(*arguments))

    def audit(self, train: Ratings, test: Ratings, runtime: Runtime) -> float:
        method = cast(SharesAudit, self.method)
        return self._once("audit", lambda: method.audit_each(train, test, self.ks, runtime))

    @property
    def timings(self) -> dict[str, float]:
        seconds = self.results.seconds
        steps = {f"{step}_seconds": seconds.get(step, 0.0) for step in ("fit", "predict")}
        return steps | {"runs_sharing_time": len(self.ks)}

    def _once(self, step: str, compute: Callable[[], Sequence[Result]]) -> Result:
        """This run's result of a step that is computed for all the ks."""
        results = self.results
        if step not in results.by_step:
            started = self.runtime.clock()
            results.by_step[step] = dict(zip(self.ks, compute(), strict=True))
            results.seconds[step] = (self.runtime.clock() - started) / len(self.ks)
        return results.by_step[step][self.method.k]
