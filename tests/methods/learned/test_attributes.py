"""Users' attributes, from the table to predictions, lists and requests."""

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.queries import Queries
from peerage.evaluation.protocol import evaluate
from peerage.methods.learned.attributes import attribute_vectors, fit_coding
from peerage.methods.learned.ranking.segments import RIDGES, fit_segments
from tests.samples import purchases

RATINGS, RANDOM = demo(n_users=240, n_items=60), np.random.default_rng(0)
# The demo's user u is in the taste group u % 4.
USERS = pd.DataFrame(
    {"user": range(250), "club": [*"abcd"] * 62 + ["a", ""], "age": RANDOM.uniform(18, 70, 250)}
)
NOISE = USERS.assign(club=RANDOM.permutation(USERS["club"]))


@pytest.fixture(scope="module")
def model(quick_settings):
    return peerage.Learned(**quick_settings["learned"], device="cpu").fit(
        peerage.with_users(RATINGS, USERS)
    )


def test_attributes_help_people_with_no_events_and_noise_does_no_harm(quick_settings):
    sets = (
        RATINGS,
        peerage.with_users(RATINGS, USERS[:240]),
        peerage.with_users(RATINGS, NOISE[:240]),
    )
    plain, helped, noisy = (
        evaluate(
            peerage.Learned(**quick_settings["learned"]),
            peerage.NewUsers(given=0).cut(each),
            ranking=True,
        ).means
        for each in sets
    )
    assert helped["rmse"] < 0.9 * plain["rmse"] and helped["ndcg_at_10"] > 1.1 * plain["ndcg_at_10"]
    assert noisy["rmse"] < 1.005 * plain["rmse"] and noisy["ndcg_at_10"] == plain["ndcg_at_10"]


def test_a_request_with_attributes_gets_what_a_user_with_that_row_does(model, tmp_path):
    row = USERS.iloc[245].drop("user").to_dict()
    model.save(tmp_path / "model")
    for each in (model, peerage.load(tmp_path / "model", device="cpu")):
        own, asked = each.recommend(245), each.recommend(attributes=row)
        pd.testing.assert_frame_equal(own.drop(columns="user"), asked.drop(columns="user"))
        assert set(own["source"]) == {"method"}
    predicted = model.predict("anyone", own["item"], attributes=row)
    np.testing.assert_allclose(predicted["prediction"], own["prediction"], atol=1e-5)
    parts = model.explain(item=own["item"][0], attributes=row).set_index("part")["contribution"]
    assert parts.sum() == pytest.approx(own["prediction"][0]) and parts["user's attributes"] != 0
    assert not model.recommend(245, attributes={"Club": "c"})["item"].equals(own["item"])


def test_a_value_that_nobody_has_gets_the_fallback_and_a_wrong_name_is_refused(model):
    assert set(model.recommend(attributes={"club": "z"})["source"]) == {"fallback:unknown_user"}
    with pytest.raises(peerage.PeerageError, match="try club, age"):
        model.recommend(attributes={"clubs": "a"})
    with pytest.raises(peerage.PeerageError, match="need a user table"):
        peerage.Bias().fit(RATINGS).recommend(attributes={"club": "a"})


def test_they_are_used_only_when_asked_for(quick_settings):
    settings = quick_settings["learned"] | {"use": ["time", "metadata"]}
    without = peerage.Learned(**settings).fit(peerage.with_users(RATINGS, USERS))
    assert without.predict(245, 1)["source"].item() == "fallback:unknown_user"
    assert peerage.load_dataset("insteval").user_table is None


def test_an_update_brings_a_users_attributes_and_forgetting_removes_them(model):
    copy = peerage.Model.around(model.fitted, None)
    copy.update(users=pd.DataFrame({"user": ["new"], "club": ["b"]}))
    expected = model.predict("new", [1, 2, 3], attributes={"club": "b"})["prediction"]
    np.testing.assert_allclose(copy.predict("new", [1, 2, 3])["prediction"], expected, atol=1e-5)
    copy.forget("new")
    assert copy.ratings.user_table.equals(model.ratings.user_table)


def test_the_coding_takes_categories_numbers_lists_and_gaps():
    table = pd.DataFrame(
        {
            "user": range(240),
            "code": ["1", "1.0", "2", ""] * 60,
            "size": range(240),
            "tags": ["x, y", "y", "z"] * 80,
        }
    )
    coding = fit_coding(peerage.with_users(RATINGS, table))
    assert [sorted(column["categories"]) for column in coding.values()] == [
        ["1", "2"],
        [],
        ["x", "y", "z"],
    ]
    cells = {"code": ["", "7", "2"], "size": ["", "n/a", "1e9"], "tags": ["", "w", "Z"]}
    vectors = attribute_vectors(coding, {n: np.array(v, object) for n, v in cells.items()}, "cpu")
    assert not vectors[:2].any() and vectors[2, :2].tolist() == pytest.approx(
        [-2 / 3, 2 / 3], abs=0.01
    )
    assert vectors[2, 2:10].argmax() == 7


def test_decimal_commas_and_a_row_of_totals_give_the_clean_files_vectors(tmp_path):
    table, found = USERS.assign(age=USERS["age"].round(1), shoe=[38.5, 40] * 125), []
    table.to_csv(tmp_path / "clean.csv", index=False)
    text = table.to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "saved.csv").write_text(f"{text}Total;;9999;9999\n")
    for name in ("clean.csv", "saved.csv"):
        ratings = peerage.with_users(RATINGS, tmp_path / name)
        found.append(
            attribute_vectors(fit_coding(ratings), Queries.of_all_users(ratings).attributes, "cpu")
        )
    torch.testing.assert_close(*found)


def test_the_lifts_are_a_plain_ridge_regression():
    from sklearn.linear_model import Ridge

    log = peerage.with_users(
        purchases(), pd.DataFrame({"user": range(150), "aisle": [*"abc"] * 50})
    )
    state = fit_segments(log)
    design = attribute_vectors(
        state["coding"], {"aisle": log.user_table["aisle"].to_numpy()}, "cpu"
    )
    had = log.histories.pattern.dense()[:, state["items"]]
    found = state["shares"] * (1 + design @ state["lifts"])
    fits = (Ridge(ridge).fit(design, had).predict(design) for ridge in RIDGES)
    assert any(torch.allclose(found, torch.tensor(each).float(), atol=1e-4) for each in fits)


def test_the_commands_take_a_file_of_users_and_attributes(cli):
    purchases().to_csv("log.csv", index=False)
    pd.DataFrame({"user": range(150), "aisle": [*"abc"] * 50}).to_csv("users.csv", index=False)
    options = "dataset=file", "dataset.path=log.csv", "split=none", "hydra.run.dir=run"
    assert (
        "150 of 150 users are in the user table"
        in cli("train", *options, "dataset.users=users.csv")[2]
    )
    assert cli("recommend", "model=run/model", "attributes.aisle=b", "n=5", "out=top.csv")[0] == 0
    assert set(pd.read_csv("top.csv")["item"] % 3) == {1}
    assert "dataset.users=FILE" in cli("train", *options, "dataset.users=true")[2]


def test_insteval_has_its_published_size_and_its_own_users():
    ratings = peerage.load_dataset("insteval", users=True)
    assert ratings.summary() == "73,421 ratings, 2,972 users, 1,128 items, scale 1 to 5"
    assert set(ratings.user_table["semester"]) == {"2", "4", "6", "8"}


@pytest.mark.parametrize(("name", "first"), [("ml100k", "24 M technician"), ("ml1m", "1 F 10")])
def test_movielens_offers_its_users(real_data, name, first):
    table = peerage.load_dataset(name, users=True).user_table
    assert " ".join(table.loc[0, ["age", "gender", "occupation"]]) == first
