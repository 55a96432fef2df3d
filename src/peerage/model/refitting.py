"""Fit again on more events, starting from what an earlier fit learned."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

from peerage.core.lazy import Lazy
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, State
from peerage.model.fitted import Fitted, FittedRanker, predicts

# A refit starts from a fit that had at least this share of its events.
MOST_OF = 0.6


class FitStates(NamedTuple):
    """A fit that borrows no ranker, without its indexes, which take most of its memory."""

    method: Method
    train: Ratings
    state: State
    ranker: State | None  # Of a method that does both jobs, once it has made a list.
    runtime: Runtime
    withheld: SparseRows | None = None
    added: int = 0

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        ranker = None if fitted.predictor is None else fitted.ranker
        own = ranker().state if ranker is not None and ranker.is_made else None
        train = replace(fitted.train)  # A copy has none of the cached views.
        return cls(
            fitted.method, train, fitted.state, own, fitted.runtime, fitted.withheld, fitted.added
        )

    def refitted(self, train: Ratings) -> "FitStates":
        method, before, runtime = self.method, self.train, self.runtime
        if not predicts(method, train):
            return FitStates(
                method, train, method.refit_ranker(self.state, train, runtime), None, runtime
            )
        state = method.refit(self.state, before, train, runtime)
        ranker = None if self.ranker is None else method.refit_ranker(self.ranker, train, runtime)
        return FitStates(method, train, state, ranker, runtime)

    def as_fitted(self) -> Fitted:
        method, train, runtime, ranker = self.method, self.train, self.runtime, None
        if self.ranker is not None:
            ranker = Lazy(partial(FittedRanker.of, method, train, self.ranker, runtime))
        fitted = Fitted.of(method, train, self.state, runtime, ranker, borrows=False)
        return replace(fitted, withheld=self.withheld, added=self.added)


def is_most_of(part: Ratings, whole: Ratings) -> bool:
    kinds = [(each.is_implicit, each.timestamps is None) for each in (part, whole)]
    return kinds[0] == kinds[1] and part.n_events >= MOST_OF * whole.n_events
