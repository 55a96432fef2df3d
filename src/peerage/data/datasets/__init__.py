"""What `dataset=` chooses: a named set or the user's own file, plus optional side data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, StrictBool

from peerage.core.errors import PeerageError
from peerage.core.settings import Settings
from peerage.data.datasets.critics import critics_files, with_critics
from peerage.data.datasets.demo import demo
from peerage.data.datasets.logs import LOGS
from peerage.data.datasets.published import PUBLISHED, insteval, movielens_sample, with_own_users
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.ratings import Ratings
from peerage.data.reading import Feedback, Reader
from peerage.data.side import with_items, with_reviews, with_users
from peerage.data.storage import parse_once

NAMED: dict[str, Callable[[], Ratings]] = {
    "demo": demo,
    "movielens_sample": movielens_sample,
    "insteval": insteval,
    **PUBLISHED,
    **LOGS,
}


class Dataset(Settings):
    """A named data set, and the options that every data set has."""

    name: str
    items: str | None = None
    users: StrictBool | str | None = None
    reviews: str | None = None
    min_ratings: PositiveInt = 1
    relevant: float | None = None
    feedback: Feedback = "auto"
    repeats: bool | Literal["auto"] = "auto"

    @property
    def title(self) -> str:
        return self.name

    def load(self) -> Ratings:
        ratings = self._joined(self._read().well_rated(self.min_ratings))
        if self.feedback == "implicit" and not ratings.is_implicit:
            ratings = ratings.as_implicit("the ratings are ignored")
        if self.feedback == "ratings" and ratings.is_implicit:
            raise PeerageError(f"dataset.feedback=ratings, but {self.title} has no ratings")
        if self.repeats != "auto":
            ratings = replace(ratings, declared_repeats=self.repeats)
        elif ratings.repeats:
            note = "many events repeat, so lists may hold a user's own items (dataset.repeats)"
            ratings = replace(ratings, notes=(*ratings.notes, note))
        if self.items:
            ratings = with_items(ratings, self.items)
        if self.users:
            ratings = (
                with_own_users(ratings) if self.users is True else with_users(ratings, self.users)
            )
        if self.reviews:
            ratings = with_reviews(ratings, self.reviews)
        if self.relevant is None:
            return ratings
        if ratings.is_implicit:
            raise PeerageError("dataset.relevant is a rating, and these events have none")
        low, high = ratings.scale
        if not low <= self.relevant <= high:
            raise PeerageError(
                f"dataset.relevant={self.relevant:g} is outside the scale {low:g} to {high:g}"
            )
        return replace(ratings, declared_relevant=self.relevant)

    def reader(self) -> Reader:
        """How to read a further file that goes with these ratings."""
        return Reader()

    def _read(self) -> Ratings:
        if self.name not in NAMED:
            names = ", ".join([*NAMED, *SPECIAL])
            raise PeerageError(f"unknown data set '{self.name}'; try {names}")
        return replace(NAMED[self.name](), name=self.name)

    def _joined(self, ratings: Ratings) -> Ratings:
        return ratings


class MovieReviews(Dataset):
    """ml-latest-small with critics' reviews and film metadata, as Jeung et al. used it."""

    name: str = "movie_reviews"
    min_ratings: PositiveInt = 25

    def _read(self) -> Ratings:
        critics_files()  # Fail before any download.
        return NAMED["ml_latest_small"]()

    def _joined(self, ratings: Ratings) -> Ratings:
        files = [*critics_files(), *PUBLISHED["ml_latest_small"].archive.sources()]
        name = f"{self.name}-{self.min_ratings}"
        joined = parse_once(name, files, lambda: with_critics(ratings, *files[:2]))
        return replace(joined, name=self.name)


class Synthetic(Dataset):
    """Long-tailed ratings of any shape. The defaults are ML-10M's."""

    name: str = "synthetic"
    n_users: PositiveInt = 70_000
    n_items: PositiveInt = 10_700
    n_ratings: PositiveInt = 10**7
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @property
    def title(self) -> str:
        return f"{self.name} {self.n_users:,} x {self.n_items:,}"

    def _read(self) -> Ratings:
        ratings = long_tailed(self.n_users, self.n_items, self.n_ratings, self.seed)
        return replace(ratings, name=self.name)


class FileDataset(Dataset, Reader):
    """The user's own files."""

    name: str = "file"
    path: str | tuple[str, ...] | None = None

    @property
    def title(self) -> str:
        return ", ".join(self.path) if isinstance(self.path, tuple) else self.path or self.name

    def reader(self) -> Reader:
        return self

    def _read(self) -> Ratings:
        if not self.path:
            raise PeerageError("dataset=file needs dataset.path=FILE")
        return Ratings.read(self.path, self)


SPECIAL: dict[str, type[Dataset]] = {"movie_reviews": MovieReviews, "synthetic": Synthetic}


def load_dataset(name: str, **options: Any) -> Ratings:
    """A named data set, such as "movielens_sample" or "jester"."""
    return SPECIAL.get(name, Dataset)(name=name, **options).load()
