import pandas as pd
import pytest

import peerage
from peerage import PeerageError
from peerage.data.datasets.critics import FILES, with_critics
from peerage.data.datasets.titles import match_films
from tests.samples import profiles_of, ratings_of


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("Long Road, The (2000)", [("The Long Road", 2001)], 0),
        ("Été & hiver (2000)", [("ETE AND HIVER!", 2000)], 0),
        ("Far Shore, The (Rive, La) (2000)", [("Near", 2000), ("La Rive", 2000)], 1),
        ("Road (2000)", [("Road", 1999), ("Road", 2000)], 1),
        ("Road (2000)", [("Road", 2002), ("Road 2", 2000), ("Road", None)], -1),
    ],
)
def test_films_match_by_folded_title_and_near_year(ours, theirs, expected):
    assert match_films([(ours, 2000)], theirs) == [expected]


def test_the_real_kaggle_files_are_read(real_data):
    paths = [real_data / "rt-kaggle-sample" / name for name in FILES]
    joined = with_critics(peerage.load_dataset("ml_latest_small"), *paths)
    film = joined.item_table.set_index("title").loc["12 Angry Men (1957)"]
    assert film["director"] == "Sidney Lumet" and film["actors"].count(",") == 2
    assert len(joined.reviews) > 1000 and set(joined.reviews["fresh"]) == {0, 1}


def test_at_least_1000_of_the_1050_films_match(real_data):
    ratings = peerage.load_dataset("movie_reviews")
    matched = ratings.reviews["item"].nunique()
    assert ratings.n_items == 1050 and matched >= 1000
    assert f"{matched:,} of 1,050 films matched to reviews" in ratings.notes


def test_without_the_files_the_error_says_where_to_put_them(monkeypatch, tmp_path):
    monkeypatch.setenv("PEERAGE_DATA", str(tmp_path))
    with pytest.raises(PeerageError, match=r"kaggle.com.*rotten-tomatoes under \$PEERAGE_DATA"):
        peerage.load_dataset("movie_reviews")


def test_the_filter_keeps_side_data_with_its_items():
    ratings = ratings_of({"a": {"x": 1, "y": 2, "z": 3}, "b": {"y": 4, "z": 5}, "c": {"z": 1}})
    side = pd.DataFrame({"item": list("xyz"), "text": list("XYZ")})
    kept = peerage.with_reviews(peerage.with_items(ratings, side), side).well_rated(2)
    assert profiles_of(kept) == {"a": {"y": 2, "z": 3}, "b": {"y": 4, "z": 5}}
    assert kept.item_table["text"].tolist() == ["Y", "Z"]
    assert kept.reviews.to_dict("list") == {"item": [0, 1], "text": ["Y", "Z"]}
