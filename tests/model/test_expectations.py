"""What a person expects of a list, on ml-latest-small."""

import pandas as pd
import pytest

import peerage
from peerage.data.splits import LeaveLast

NEW_FILM = {"item": "900001", "title": "Toy Story 4 (2019)"}
ROMANTIC_COMEDIES = [
    "Pretty Woman",
    "Sleepless in Seattle",
    "Notting Hill",
    "When Harry Met Sally...",
    "You've Got Mail",
    "Four Weddings and a Funeral",
    "Bridget Jones's Diary",
    "Love Actually",
]
BLOCKBUSTERS = ["The Matrix", "Jurassic Park", "Terminator 2: Judgment Day"]
STAR_WARS = ["Star Wars: Episode IV - A New Hope", "Star Wars: Episode V - The Empire Strikes Back"]


@pytest.fixture(scope="module")
def fold(real_data):
    ratings = peerage.load_dataset("ml_latest_small")
    table = ratings.item_table.assign(item=ratings.item_ids)
    new = pd.DataFrame([NEW_FILM | {"genres": table["genres"][table["item"] == "1"].item()}])
    return next(LeaveLast(n=5).cut(peerage.with_items(ratings, pd.concat([table, new]))))


@pytest.fixture(scope="module")
def model(fold):
    return peerage.Learned(neighbors=False, epochs=1, sweeps=4).fit(fold.train)


@pytest.mark.parametrize("liked", [[], ["Toy Story"], BLOCKBUSTERS])
def test_case_half_a_star_for_two_star_wars_films_lists_no_other(model, liked):
    top = model.recommend(profile=dict.fromkeys(STAR_WARS, 0.5) | dict.fromkeys(liked, 5))
    assert len(top) == 10 and not top["title"].str.contains("Star Wars").any()


def test_case_three_disliked_blockbusters_leave_much_the_same_list(model):
    fan = dict.fromkeys(ROMANTIC_COMEDIES, 5)
    before, after = (
        set(model.recommend(profile=fan | more)["item"])
        for more in ({}, dict.fromkeys(BLOCKBUSTERS, 1))
    )
    assert len(before & after) >= 7


def test_case_a_new_toy_story_is_found_by_its_metadata(model):
    others = ["Speed 2: Cruise Control", "Heat (1995)", "Casino (1995)", "Pretty Woman", "Se7en"]
    others += ["Saw (2004)", "Titanic (1997)", "Batman & Robin"]
    fan = {"Toy Story": 5, "Toy Story 2": 5, "Toy Story 3": 5}
    top = model.recommend(profile=fan, candidates=[NEW_FILM["title"], *others])
    assert NEW_FILM["item"] in top["item"][:2].tolist()
    assert model.similar_items(NEW_FILM["item"], 3)["title"].str.startswith("Toy Story").all()


def test_case_metadata_decides_what_is_like_a_film_with_one_rating(model):
    train = model.ratings
    thin = train.item_ids[((train.counts[1] > 0) & (train.counts[1] <= 2)).numpy()][::20]
    found = model.similar_items(thin, n=1)
    genres = train.item_table["genres"].set_axis(train.item_ids).str.findall(r"[\w-]+").map(set)
    shared = [
        bool(genres[a] & genres[b]) for a, b in zip(found["item"], found["similar"], strict=True)
    ]
    sequel = model.similar_items("Toy Story").set_index("title")["score"]["Toy Story 2 (1999)"]
    assert sum(shared) > 0.85 * len(shared) and found["score"].max() < sequel


def test_case_users_who_are_active_now_get_recent_films(model):
    frame, train = model.ratings.to_frame(), model.ratings
    years = train.item_table["title"].str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    recent = train.item_ids[years >= 2016]
    lately = frame[frame["timestamp"] >= pd.Timestamp("2018").timestamp()]
    listed = model.recommend(lately["user"].unique())["item"].isin(recent).mean()
    assert 0.5 < listed / lately["item"].isin(recent).mean() < 2


def test_case_a_reason_begins_with_the_users_own_liked_films(model):
    for user, item in model.recommend(model.ratings.user_ids[::20], n=1)[
        ["user", "item"]
    ].to_numpy():
        parts = model.explain(user, item)
        assert parts["part"][:2].tolist() == ["you liked"] * 2 and len(parts) <= 12
        assert parts["rating"][parts["part"] == "you liked"].min() >= model.ratings.relevant


def test_a_profile_gets_its_reasons_and_scores_that_are_chances(model):
    liked = ["Toy Story", "Shrek", "Pulp Fiction"]
    assert model.recommend(profile=liked)["score"].between(0, 1).all()
    assert model.explain(item="Shrek 2", profile=liked)["title"][0] == "Shrek (2001)"


def test_the_last_five_films_are_found(model, fold):
    liked = fold.test.to_frame().query("rating >= @fold.train.relevant")
    found = model.recommend(liked["user"].unique()).merge(liked, on=["user", "item"])
    assert len(found) > 0.14 * len(liked)
