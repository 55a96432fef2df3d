"""Ways to cut events into training and test parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, cast

import pandas as pd
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.settings import Fraction, Settings
from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings, as_ratings
from peerage.data.reading import Reader


class Fold(NamedTuple):
    train: Ratings
    test: Ratings | None


def random_folds(count: int, folds: int, generator: torch.Generator) -> Tensor:
    """Deal `count` things evenly into folds. -> (count,) fold numbers."""
    return torch.randperm(count, generator=generator, device=generator.device) % folds


def random_mask(count: int, chosen: int, generator: torch.Generator) -> Tensor:
    """Mark `chosen` of `count` things. -> (count,) bool."""
    return torch.randperm(count, generator=generator, device=generator.device) < chosen


def hold_out(
    ratings: Ratings, fraction: float, seed: int, *, keep_everyone: bool = False
) -> tuple[Ratings, Ratings]:
    """Cut validation ratings from a training part: the rest, and the cut. Alike on any device.

    With `keep_everyone`, a user or item that would lose all its ratings loses none.
    """
    # Shifted so that the cut is not drawn from the same numbers as the test split.
    generator = torch.Generator().manual_seed(seed + 1)
    validation = random_mask(len(ratings), int(fraction * len(ratings)), generator)
    validation = validation.to(ratings.users.device)
    for side in (ratings.users, ratings.items) if keep_everyone else ():
        validation &= side[~validation].bincount(minlength=int(side.max()) + 1)[side] > 0
    return ratings.select(~validation), ratings.select(validation)


class Split(Settings):
    """The options that every split has."""

    name: str = "none"
    keep: PositiveInt | None = None
    drop_last_months: NonNegativeInt = 0

    def cut(self, data: Any, seed: int = 0, reader: Reader | None = None) -> Iterator[Fold]:
        """The training and the test part of each fold. `data` is whatever `fit` takes."""
        ratings, generator = as_ratings(data), torch.Generator().manual_seed(seed)
        if self.keep is not None and self.keep < _n_pairs(ratings):
            kept = random_mask(_n_pairs(ratings), self.keep, generator)
            ratings = ratings.select_events(ratings.histories.by_event(kept))
        for train, test in self._folds(ratings, generator, reader or Reader()):
            if self.drop_last_months and train.n_events:
                train = _without_last_months(train, self.drop_last_months)
            lost = train.is_implicit and not ratings.is_implicit
            if lost or train.n_events == 0 or (test is not None and test.n_events == 0):
                part = "training" if lost or train.n_events == 0 else "test"
                count, kind = ratings.counted().split()
                raise PeerageError(
                    f"split={self.name} leaves no {part} {kind} out of {count}; "
                    "change its options, or use split=none"
                )
            yield Fold(replace(train, split=self._validation(train, test)), test)

    def outside(self, ratings: Ratings, reader: Reader) -> list[Ratings]:
        """Any test events that do not come from the data set."""
        return []

    def for_data(self, ratings: Ratings) -> "Split":
        """The split that this one stands for on these events."""
        return self

    def _validation(self, train: Ratings, test: Ratings | None) -> "Split | None":
        """The split that a method's validation follows, or None for the usual one."""
        return self

    def _folds(
        self, ratings: Ratings, generator: torch.Generator, reader: Reader
    ) -> Iterator[Fold]:
        for test in self._test_masks(ratings, generator):
            yield Fold(ratings.select_events(~test), ratings.select_events(test))

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        """For each fold, which events of `ratings.histories` test."""
        raise NotImplementedError


def validation_parts(
    train: Ratings, fraction: float, seed: int, *, known_items: bool = False
) -> tuple[Ratings, Ratings]:
    """Cut validation events as the run's split cuts the test part: the rest, and the cut.

    With no split, it goes by time where there are times. `known_items` keeps `new_items` from
    cutting whole items. The cut is alike on any device, and either part may be empty.
    """
    split = _validating_split(train, known_items)
    if isinstance(split, PerUser) and train.split is not None:
        fraction = split.test_fraction
    # Shifted so that the cut is not drawn from the same numbers as the test split.
    generator = torch.Generator().manual_seed(seed + 1)
    split = split.model_copy(update={"test_fraction": fraction})
    cut = next(split._test_masks(train.to("cpu"), generator)).to(train.users.device)
    train = replace(train, declared_repeats=train.repeats)
    return train.select_events(~cut), train.select_events(cut)


def validation_like(train: Ratings, test: Ratings) -> Split | None:
    """At random if the test events lie among their users' training events in time."""
    own, times = train.histories, test.histories.times
    if times is None or own.times is None or train.order_only:
        return None
    latest = own.times.new_full([train.n_users + 1], -torch.inf)
    latest.scatter_reduce_(0, own.events.rows, own.times, "amax")
    earlier = times < latest[train.locate_events(test)[0]]
    return Holdout() if earlier.double().mean() > 0.5 else None


def validates_by_time(train: Ratings) -> bool:
    split = _validating_split(train, known_items=True)
    return isinstance(split, Temporal | LeaveLast) or (
        isinstance(split, PerUser) and split.by == "time"
    )


def _validating_split(train: Ratings, known_items: bool) -> Split:
    split, own = cast(Split | None, train.split), train.histories
    if split is None:
        return PerUser() if own.times is not None and own.steps.any() else Holdout()
    return Holdout() if known_items and isinstance(split, NewItems) else split


class NoTest(Split):
    """Everything trains, and nothing is measured."""

    def _validation(self, train: Ratings, test: Ratings | None) -> None:
        return None

    def _folds(
        self, ratings: Ratings, generator: torch.Generator, reader: Reader
    ) -> Iterator[Fold]:
        yield Fold(ratings, None)


class Given(Split):
    """Everything trains, and another file tests."""

    name: str = "given"
    test: str | None = None

    def outside(self, ratings: Ratings, reader: Reader) -> list[Ratings]:
        if not self.test:
            raise PeerageError("split=given needs split.test=FILE")
        if ratings.order_only:
            reader = reader.model_copy(update={"layout": "sequences"})
        feedback = "implicit" if ratings.is_implicit else "ratings"
        reader = reader.model_copy(update={"scale": ratings.declared_scale, "feedback": feedback})
        return [Ratings.from_events(reader.read(self.test, ratings.column_names))]

    def _validation(self, train: Ratings, test: Ratings | None) -> Split | None:
        return None if test is None else validation_like(train, test)

    def _folds(
        self, ratings: Ratings, generator: torch.Generator, reader: Reader
    ) -> Iterator[Fold]:
        (test,) = self.outside(ratings, reader)
        users, items = ratings.locate(test)
        pairs = (users * ratings.n_items + items)[(users >= 0) & (items >= 0)]
        repeated = int(torch.isin(pairs, ratings.users * ratings.n_items + ratings.items).sum())
        if repeated:
            raise PeerageError(
                f"{self.test} repeats {repeated:,} (user, item) pair(s) of the training ratings, "
                "which would flatter every method"
            )
        yield Fold(ratings, replace(test, declared_scale=ratings.declared_scale))


class Holdout(Split):
    """A random share of the pairs tests, `repeats` times over."""

    name: str = "holdout"
    test_fraction: Fraction = 0.2
    repeats: PositiveInt = 1

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        count = _n_pairs(ratings)
        for _ in range(self.repeats):
            test = random_mask(count, round(self.test_fraction * count), generator)
            yield ratings.histories.by_event(test)


class KFold(Split):
    """Every pair tests exactly once."""

    name: str = "kfold"
    folds: Annotated[int, Field(ge=2)] = 5

    def _validation(self, train: Ratings, test: Ratings | None) -> Split:
        return Holdout()

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        if self.folds > _n_pairs(ratings):
            counted = ratings.counted(_n_pairs(ratings))
            raise PeerageError(f"split.folds={self.folds} is more than the {counted}")
        dealt = ratings.histories.by_event(random_folds(_n_pairs(ratings), self.folds, generator))
        return (dealt == fold for fold in range(self.folds))


class NewItems(Split):
    """A random share of the items tests, with all their events."""

    name: str = "new_items"
    test_fraction: Fraction = 0.2

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        yield _random_groups(ratings.histories.events.columns, self.test_fraction, generator)


class Temporal(Split):
    """The latest share tests. Events of one instant stay on one side."""

    name: str = "temporal"
    test_fraction: Fraction = 0.2

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        times = _dates(ratings, "split=temporal")
        trained = max(1, round((1 - self.test_fraction) * len(times)))
        yield times > times.kthvalue(trained).values


class LeaveLast(Split):
    """Each user's last n events test, unless that would leave the user none to train on."""

    name: str = "leave_last"
    n: PositiveInt = 1

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        events = ratings.histories.events
        from_end = _places_from_end(events, _times(ratings, "split=leave_last"), generator)
        yield (from_end <= self.n) & (events.per_entry(events.counts) > self.n)


class PerUser(Split):
    """A share of each user's history tests: the latest, or a random one. Something always trains.

    By time, events of one instant stay on one side, and the last instant always tests.
    """

    name: str = "per_user"
    test_fraction: Fraction = 0.2
    by: Literal["time", "random"] = "time"

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        own = ratings.histories
        if self.by == "random":
            counts = own.pairs.per_entry(own.pairs.counts)
            tested = (self.test_fraction * counts).round().clamp_min(1).minimum(counts - 1)
            yield own.by_event(_places_from_end(own.pairs, None, generator) <= tested)
            return
        _times(ratings, "split=per_user with split.by=time")
        events, order = own.events, own.in_time_order
        sizes = own.basket_sizes.repeat_interleave(own.basket_sizes)
        starts = (own.basket_sizes.cumsum(0) - own.basket_sizes).repeat_interleave(own.basket_sizes)
        before = starts - events.per_entry(events.offsets)
        late = before + sizes / 2 >= (1 - self.test_fraction) * events.per_entry(events.counts)
        test = (late | (own.steps[order] == 0)) & (before > 0)
        yield torch.empty_like(test).index_copy_(0, order, test)


class NewUsers(Split):
    """A random share of the users tests, and nothing of theirs trains.

    Each comes with a profile: the share `given` of their history, the earliest if there are times.
    """

    name: str = "new_users"
    test_fraction: Fraction = 0.2
    given: Annotated[float, Field(ge=0, lt=1)] = 0.8

    def _validation(self, train: Ratings, test: Ratings | None) -> PerUser:
        timed = train.histories.times is not None
        return PerUser(test_fraction=1 - (self.given or 0.8), by="time" if timed else "random")

    def _folds(
        self, ratings: Ratings, generator: torch.Generator, reader: Reader
    ) -> Iterator[Fold]:
        new = _random_groups(ratings.histories.events.rows, self.test_fraction, generator)
        test = new
        if self.given:
            test = new & next(self._validation(ratings, None)._test_masks(ratings, generator))
        profiles = ratings.select_events(new & ~test) if self.given else None
        yield Fold(
            ratings.select_events(~new), replace(ratings.select_events(test), profiles=profiles)
        )


def _n_pairs(ratings: Ratings) -> int:
    return len(ratings) if ratings.unrated is None else len(ratings.histories.repeats)


def _random_groups(groups: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Mark all the members of a share of the groups. (N,) -> (N,) bool."""
    distinct, places = groups.unique(return_inverse=True)
    return random_mask(len(distinct), round(share * len(distinct)), generator)[places]


def _places_from_end(
    events: SparseRows, times: Tensor | None, generator: torch.Generator
) -> Tensor:
    """1 for each user's last event, and so on. The seed breaks ties. -> (N,)."""
    order = torch.randperm(len(events.rows), generator=generator, device=generator.device)
    order = order if times is None else order[times[order].argsort(stable=True)]
    order = order[events.rows[order].argsort(stable=True)]
    return events.per_entry(events.offsets[1:]) - order.argsort()


def _times(ratings: Ratings, purpose: str) -> Tensor:
    if ratings.histories.times is None:
        raise PeerageError(f"{purpose} needs timestamps, and these ratings have none")
    return ratings.histories.times


def _dates(ratings: Ratings, purpose: str) -> Tensor:
    if ratings.order_only:
        raise PeerageError(
            f"{purpose} needs timestamps, and sequences have only an order; "
            "use split=leave_last or split=per_user"
        )
    return _times(ratings, purpose)


def _without_last_months(train: Ratings, months: int) -> Ratings:
    times = _dates(train, "split.drop_last_months")
    cutoff = pd.Timestamp(times.max().item(), unit="s") - pd.DateOffset(months=months)
    return train.select_events(times <= cutoff.timestamp())
