"""Ways to cut ratings into training and test parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple

import pandas as pd
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.settings import Fraction, Settings
from peerage.data.ratings import Ratings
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

    def cut(self, ratings: Ratings, seed: int = 0, reader: Reader | None = None) -> Iterator[Fold]:
        generator = torch.Generator().manual_seed(seed)
        if self.keep is not None and self.keep < len(ratings):
            ratings = ratings.select(random_mask(len(ratings), self.keep, generator))
        for train, test in self._folds(ratings, generator, reader or Reader()):
            if self.drop_last_months and len(train):
                train = _without_last_months(train, self.drop_last_months)
            if len(train) == 0 or (test is not None and len(test) == 0):
                raise PeerageError(
                    f"split={self.name} leaves no {'test' if len(train) else 'training'} ratings "
                    f"out of {len(ratings):,}; change its options, or use split=none"
                )
            yield Fold(train, test)

    def outside(self, ratings: Ratings, reader: Reader) -> list[Ratings]:
        """Any test ratings that do not come from the data set."""
        return []

    def _folds(
        self, ratings: Ratings, generator: torch.Generator, reader: Reader
    ) -> Iterator[Fold]:
        for test in self._test_masks(ratings, generator):
            yield Fold(ratings.select(~test), ratings.select(test))

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        raise NotImplementedError


class NoTest(Split):
    """Everything trains, and nothing is measured."""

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
        reader = reader.model_copy(update={"scale": ratings.declared_scale})
        return [Ratings.from_events(reader.read(self.test, ratings.column_names))]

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
    """A random share tests, `repeats` times over."""

    name: str = "holdout"
    test_fraction: Fraction = 0.2
    repeats: PositiveInt = 1

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        for _ in range(self.repeats):
            yield random_mask(len(ratings), round(self.test_fraction * len(ratings)), generator)


class KFold(Split):
    """Every rating tests exactly once."""

    name: str = "kfold"
    folds: Annotated[int, Field(ge=2)] = 5

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        if self.folds > len(ratings):
            raise PeerageError(f"split.folds={self.folds} is more than the {len(ratings)} ratings")
        dealt = random_folds(len(ratings), self.folds, generator)
        return (dealt == fold for fold in range(self.folds))


class NewItems(Split):
    """A random share of the items tests, with all their ratings."""

    name: str = "new_items"
    test_fraction: Fraction = 0.2

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        rated, places = ratings.items.unique(return_inverse=True)
        yield random_mask(len(rated), round(self.test_fraction * len(rated)), generator)[places]


class Temporal(Split):
    """The latest share tests. Ratings of one instant stay on one side."""

    name: str = "temporal"
    test_fraction: Fraction = 0.2

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        times = _times(ratings, "split=temporal")
        trained = max(1, round((1 - self.test_fraction) * len(times)))
        yield times > times.kthvalue(trained).values


class LeaveLast(Split):
    """Each user's last n ratings test, unless that would leave the user none to train on."""

    name: str = "leave_last"
    n: PositiveInt = 1

    def _test_masks(self, ratings: Ratings, generator: torch.Generator) -> Iterator[Tensor]:
        # Shuffling first lets the seed break ties in time.
        order = torch.randperm(len(ratings), generator=generator, device=generator.device)
        order = order[_times(ratings, "split=leave_last")[order].argsort(stable=True)]
        order = order[ratings.users[order].argsort(stable=True)]
        counts = ratings.counts[0]
        from_end = counts.cumsum(0)[ratings.users] - order.argsort()
        yield (from_end <= self.n) & (counts[ratings.users] > self.n)


def _times(ratings: Ratings, purpose: str) -> Tensor:
    if ratings.timestamps is None:
        raise PeerageError(f"{purpose} needs timestamps, and these ratings have none")
    return ratings.timestamps


def _without_last_months(train: Ratings, months: int) -> Ratings:
    times = _times(train, "split.drop_last_months")
    cutoff = pd.Timestamp(times.max().item(), unit="s") - pd.DateOffset(months=months)
    return train.select(times <= cutoff.timestamp())
