"""Join MovieLens films to Rotten Tomatoes' reviews and metadata, in the Kaggle set's layout."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.columns import Roles
from peerage.data.datasets.downloads import data_folder
from peerage.data.datasets.titles import Film, match_films
from peerage.data.io.formats import FileOptions, read_table
from peerage.data.io.table import as_text
from peerage.data.ratings import Ratings
from peerage.data.side import with_items, with_reviews

FILES = ("rotten_tomatoes_movies.csv", "rotten_tomatoes_critic_reviews.csv")
SOURCE = (
    "https://www.kaggle.com/datasets/stefanoleone992/"
    "rotten-tomatoes-movies-and-critic-reviews-dataset"
)
LINK = "rotten_tomatoes_link"
LEADING_ACTORS = 3


def critics_files() -> list[Path]:
    folder = data_folder()
    paths = [folder / "rotten-tomatoes" / name for name in FILES] if folder else []
    if not paths or not all(path.is_file() for path in paths):
        raise PeerageError(
            f"movie_reviews needs {' and '.join(FILES)} from {SOURCE}, which asks for a login. "
            "Put them in the folder rotten-tomatoes under $PEERAGE_DATA"
        )
    return paths


def with_critics(ratings: Ratings, films_file: Path, reviews_file: Path) -> Ratings:
    """Add director, actors and reviews. A film with no match keeps its title and genres."""
    assert ratings.item_table is not None
    ours = ratings.item_table.assign(item=ratings.item_ids)
    theirs = _read(films_file, LINK, "movie_title", "original_release_date", "directors", "actors")
    places = match_films(
        _films(ours["title"], ours["release_date"]),
        _films(theirs["movie_title"], theirs["original_release_date"]),
    )
    matched = theirs.reindex(places, fill_value="").reset_index(drop=True)
    actors = [",".join(names.split(",")[:LEADING_ACTORS]) for names in matched["actors"]]
    table = ours.assign(director=matched["directors"], actors=actors)
    ratings = with_items(
        ratings, table[["item", "title", "director", "genres", "actors", "release_date"]]
    )

    reviews = _read(reviews_file, LINK, "review_content", "review_type")
    reviews = reviews.merge(matched[[LINK]].assign(item=ours["item"])[matched[LINK] != ""])
    names = {"review_content": "text", "review_type": "fresh"}
    ratings = with_reviews(ratings, reviews.rename(columns=names)[["item", "text", "fresh"]])
    note = f"{sum(place >= 0 for place in places):,} of {len(ours):,} films matched to reviews"
    return replace(ratings, notes=(*ratings.notes, note))


def _films(titles: pd.Series, dates: pd.Series) -> list[Film]:
    years = [int(date[:4]) if date[:4].isdigit() else None for date in dates]
    return list(zip(titles, years, strict=True))


def _read(path: Path, *columns: str) -> pd.DataFrame:
    table = read_table(path, Roles({"item": LINK}), FileOptions(separator=",", header=True))
    names = table.names or []
    if missing := [column for column in columns if column not in names]:
        raise PeerageError(f"{path} is not in the Kaggle set's layout: it has no {missing[0]}")
    return pd.DataFrame(
        {name: as_text(table.cells[names.index(name)]).to_numpy(object) for name in columns}
    )
