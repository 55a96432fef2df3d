"""Make a fitted model follow a change to its training data, with no refit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from peerage.core.lazy import Lazy
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.model.fitted import Fitted, FittedRanker
from peerage.model.warm_up import warm_up

# A refit is due once updates have brought this share of the events that the fit had.
REFIT_SHARE = 0.2


class Update(NamedTuple):
    """What one update added, and how far the model has come since its last fit."""

    events: int
    users: int
    items: int
    events_since_fit: int
    refit_due: bool

    @classmethod
    def between(cls, before: Fitted, after: Fitted) -> "Update":
        old, new = before.train, after.train
        due = after.added >= REFIT_SHARE * (new.n_events - after.added)
        return cls(
            after.added - before.added,
            new.n_users - old.n_users,
            new.n_items - old.n_items,
            after.added,
            due,
        )

    def __str__(self) -> str:
        advice = (
            "so a refit is due"
            if self.refit_due
            else f"and a refit is due at {REFIT_SHARE:.0%} of the fitted ones"
        )
        return (
            f"Added {self.events:,} event(s), {self.users:,} user(s) and {self.items:,} item(s). "
            f"That makes {self.events_since_fit:,} since the last fit, {advice}."
        )


def updated(
    fitted: Fitted,
    train: Ratings,
    added: int = 0,
    fit_borrowed: Callable[[Ratings], FittedRanker] | None = None,
) -> Fitted:
    """A model for `train`, ready to answer. `fitted` is left whole, for any thread that uses it.

    A ranker that no list has needed yet stays unfitted; `fit_borrowed` would fit a borrowed one.
    """
    change, method, runtime = Change.between(fitted.train, train), fitted.method, fitted.runtime
    only_ranks, ranker, lists = fitted.predictor is None, None, True
    state = (method.update_ranker if only_ranks else method.update)(fitted.state, change, runtime)
    if not only_ranks and fitted.ranker is not None:
        if lists := fitted.ranker.is_made:
            own = fitted.ranker()
            tables = own.method.update_ranker(own.state, change, runtime)
            ranker = Lazy(partial(FittedRanker.of, own.method, train, tables, runtime))
        elif fitted.borrows and fit_borrowed is not None:
            ranker = Lazy(partial(fit_borrowed, train))
    result = Fitted.of(method, train, state, runtime, ranker, borrows=fitted.borrows)
    if fitted.withheld is not None:
        withheld = fitted.withheld.take(change.users)
        result = result.withholding(withheld.rows, withheld.columns)
    warm_up(result, lists=lists)
    return replace(result, added=fitted.added + added)
