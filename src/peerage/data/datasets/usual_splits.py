"""`split=auto`: the split that each kind of data is usually measured on."""

from collections.abc import Iterator
from typing import Any

from peerage.core.settings import Fraction
from peerage.data.datasets.logs import PUBLISHED_TESTS
from peerage.data.ratings import Ratings, as_ratings
from peerage.data.reading import Reader
from peerage.data.splits import Fold, Given, Holdout, LeaveLast, PerUser, Split


class PublishedTest(Given):
    """The test part that a named set is published with."""

    name: str = "published"

    def outside(self, ratings: Ratings, reader: Reader) -> list[Ratings]:
        return [PUBLISHED_TESTS[ratings.name or ""]()]


class Auto(Split):
    """`holdout` for the named rating sets and for data with no times, and else `per_user`.

    Gowalla has its published split, and Beauty has each user's last event.
    """

    name: str = "auto"
    test_fraction: Fraction = 0.2

    def for_data(self, ratings: Ratings) -> Split:
        shared = self.model_dump(include={"keep", "drop_last_months"})
        if ratings.name in PUBLISHED_TESTS:
            return PublishedTest(**shared)
        if ratings.name == "beauty":
            return LeaveLast(**shared)
        at_random = ratings.histories.times is None or (ratings.name and not ratings.is_implicit)
        return (Holdout if at_random else PerUser)(test_fraction=self.test_fraction, **shared)

    def cut(self, data: Any, seed: int = 0, reader: Reader | None = None) -> Iterator[Fold]:
        ratings = as_ratings(data)
        return self.for_data(ratings).cut(ratings, seed, reader)
