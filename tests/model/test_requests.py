"""Rankers, queries and the event log, through the public calls."""

import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage import PeerageError
from peerage.core.sparse import SparseRows
from peerage.data.splits import Holdout, LeaveLast, hold_out, validation_parts
from peerage.evaluation.protocol import evaluate
from peerage.methods.base import Method, Prediction
from peerage.methods.ease import EASE
from peerage.neighbors import comparison
from tests import oracles
from tests.samples import flipped, frame_of, profiles_of, random_profiles, ratings_of


@pytest.mark.parametrize("co_rating_cost", [0, 10**9], ids=["sparse blocks", "dense blocks"])
@pytest.mark.parametrize("name", oracles.SIMILARITIES)
@pytest.mark.parametrize("user", ["u1", "new"])
def test_case_a_profile_adds_to_a_known_history_as_a_plain_loop_does(
    user, name, co_rating_cost, monkeypatch
):
    monkeypatch.setattr(comparison, "CO_RATING_COST", co_rating_cost)
    profiles = random_profiles(0, users=40, items=20)
    added = {next(iter(profiles["u1"])): 1.5, "i2": 5, "i3": 2, "i4": 4}
    model = peerage.KNN(k=3, similarity=name).fit(ratings_of(profiles))
    table = model.recommend(profile=frame_of({user: added}), n=20)
    assert table.equals(model.recommend(user, profile=added, n=20))
    merged = profiles | {user: profiles.get(user, {}) | added}
    assert set(table["item"]) == set(flipped(profiles)) - set(merged[user])

    def similarity(a, b):
        return oracles.SIMILARITIES[name](a, b, 4)

    expected = [oracles.knn(merged, user, item, 3, similarity, (1, 5)) for item in table["item"]]
    np.testing.assert_allclose(table["prediction"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("KNN", {"item_based": True}),
        ("PGA", {"shrinkage": 0}),
        ("SCE", {}),
        ("CE", {}),
        ("PE", {"swaps": 20}),
        ("Bias", {}),
        ("EASE", {}),
    ],
)
def test_a_known_user_sent_as_a_query_gets_their_own_list(demo, method, settings):
    model = getattr(peerage, method)(**settings).fit(demo)
    some = demo.to_frame().drop_duplicates("user")[:40]
    pd.testing.assert_frame_equal(
        model.recommend(profile=some), model.recommend(some["user"]), atol=1e-5
    )


def test_answering_a_profile_reads_the_training_ratings_no_second_time(demo, tmp_path, monkeypatch):
    for method in (peerage.PGA(), peerage.SU(), peerage.Learned(epochs=1, sweeps=1)):
        method.fit(demo).save(tmp_path / "model")
        model = peerage.load(tmp_path / "model")
        with monkeypatch.context() as patch:
            patch.setattr(SparseRows, "transposed", None)
            patch.setattr(EASE, "fit", None)
            assert len(model.recommend(profile={1: 5, 2: 3})) == len(model.recommend(1)) == 10


def test_a_profile_keeps_what_was_withheld_off_the_list(demo):
    ((train, test),) = Holdout().cut(demo)
    model = peerage.Bias().fit(train)
    model.withhold(test)
    listed = set(model.recommend(1, profile={2: 5}, n=150)["item"])
    assert listed == set(demo.item_ids) - set(profiles_of(demo)["1"]) - {"2"}


def test_case_candidates_with_a_user_column_are_each_users_own(cli, demo):
    model = peerage.KNN().fit(demo)
    own = pd.DataFrame({"item": [3, 4, 5, 4], "user": [2, 2, "new", 1]})
    found = model.recommend(candidates=own, allow_rated=True)
    assert sorted(zip(found["user"].astype(str), found["item"], strict=True)) == [
        ("1", "4"),
        ("2", "3"),
        ("2", "4"),
        ("new", "5"),
    ]
    assert model.recommend([1, 9], candidates=own, allow_rated=True)["item"].tolist() == ["4"]
    assert model.recommend(candidates=[(1, 4)], allow_rated=True)["item"].tolist() == ["4"]
    model.save("model")
    own.to_csv("own.csv", index=False)
    cli("recommend", "model=model", "candidates=own.csv", "allow_rated=true", "out=top.csv")
    assert pd.read_csv("top.csv")["item"].tolist() == found["item"].astype(int).tolist()


@dataclass
class Holes:
    def predict(self, users, items):
        return Prediction(torch.where(items % 5 == 0, torch.nan, 3.0), users >= 0)


class WithHoles(Method):
    def predictor(self, train, state, runtime):
        return Holes()


def test_case_a_method_that_predicts_nan_is_an_error(demo):
    with pytest.raises(PeerageError, match="WithHoles predicted NaN"):
        peerage.Model(WithHoles()).fit(demo).recommend(1)


def test_case_the_seed_picks_among_a_users_last_ratings():
    frame = pd.DataFrame(
        {"user": 1, "item": range(6), "rating": range(6), "time": [1, 9, 9, 9, 9, 2]}
    )
    ratings = peerage.Ratings.from_frame(frame)
    picks = {next(LeaveLast().cut(ratings, seed)).test.items.item() for seed in range(30)}
    assert picks == {1, 2, 3, 4}


def test_case_mf_learns_from_a_users_only_rating(demo):
    single = pd.DataFrame({"user": [f"lone {n}" for n in range(100)], "item": "1", "rating": 1})
    ratings = peerage.Ratings.from_frame(pd.concat([demo.to_frame().iloc[:, :3], single]))
    assert any(hold_out(ratings, 0.05, 0)[1].to_frame()["user"].isin(single["user"]))
    model = peerage.MF().fit(ratings)
    offsets = [model.explain(user, 1)["contribution"][1] for user in single["user"]]
    assert max(offsets) < -0.05


PAIRS_AND_ONE_WHO_RATED_EVERYTHING = """
    users = np.arange(100_000)
    pairs = pd.DataFrame({"user": users, "item": users // 2, "rating": users % 5})
    everything = pd.DataFrame({"user": -1, "item": users[:50_000], "rating": 3})
    ratings = peerage.Ratings.from_frame(pd.concat([pairs, everything]))
    model = peerage.SU(k=5, **options)
"""
A_LARGE_ITEM_TABLE = """
    items = np.arange(100_000)
    frame = pd.DataFrame(np.random.default_rng(0).integers([200, 300, 5], size=(3000, 3)))
    table = pd.DataFrame({"item": items, "title": [f"word{n % 5000} name{n % 777}" for n in items]})
    ratings = peerage.with_items(peerage.Ratings.from_frame(frame), table)
    model = peerage.Learned(**options)
    import peerage.training.loop
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize(
    "setup", [PAIRS_AND_ONE_WHO_RATED_EVERYTHING, A_LARGE_ITEM_TABLE], ids=["su", "table"]
)
def test_case_lopsided_data_stays_within_the_budget(setup):
    code = (
        "import resource, numpy as np, pandas as pd, peerage\n"
        "options = {'memory_gb': 0.25, 'device': 'cpu'}\n"
        "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20"
        f"{textwrap.dedent(setup)}before = peak()\n"
        "print(len(model.fit(ratings).predict(1, ratings.item_ids)) and peak() - before)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 0.25


def test_the_ranker_is_fitted_once_and_only_when_it_is_needed(demo, tmp_path, monkeypatch):
    fits, fit = [], EASE.fit
    monkeypatch.setattr(EASE, "fit", lambda *given: fits.append(1) or fit(*given))
    model = peerage.KNN()
    assert "rank_seconds" not in evaluate(model, Holdout().cut(demo)).means and not fits
    assert evaluate(model, Holdout().cut(demo), ranking=True).means["rank_seconds"] > 0
    model.save(tmp_path / "model")
    assert peerage.load(tmp_path / "model").recommend(1).equals(model.recommend(1))
    assert len(fits) == 1


@pytest.mark.parametrize("ranker", ["popular", peerage.EASE(ridge=5)])
def test_the_candidates_are_the_chosen_rankers(demo, ranker, tmp_path):
    peerage.KNN(ranker=ranker).fit(demo).save(tmp_path / "model")
    alone = peerage.Popular() if ranker == "popular" else ranker
    found = (
        peerage.load(tmp_path / "model")
        .recommend(1)
        .merge(alone.fit(demo).recommend(1, n=30), on="item")
    )
    liking = 1 / (1 + np.exp(-2 * (found["prediction"] - 3.5)))
    assert len(found) == 10 and np.allclose(found["score_x"], found["score_y"] * liking)


def test_with_no_ranker_the_order_is_the_predicted_rating(demo):
    assert (
        peerage.KNN(ranker="none")
        .fit(demo)
        .recommend(1)
        .equals(peerage.KNN().fit(demo).recommend(1, order="rating"))
    )


def test_popular_lists_the_most_rated_unseen_items(demo):
    counts = demo.to_frame()["item"].value_counts().drop(list(profiles_of(demo)["1"]))
    top = peerage.Popular(half_life_days=None).fit(demo).recommend(1)
    assert list(top) == ["user", "rank", "item", "score", "title", "source"]
    assert counts[top["item"]].tolist() == counts[:10].tolist()


def test_a_ranker_is_tuned_by_its_lists(demo):
    grid, inner = [1.0, 10_000.0, 30.0], [validation_parts(demo, 0.15, seed=10)]
    best = max(
        grid, key=lambda ridge: evaluate(peerage.EASE(ridge=ridge), inner).means["ndcg_at_10"]
    )
    assert (
        peerage.EASE(tune={"ridge": grid}).fit(demo).chosen == {"ridge": best} != {"ridge": grid[0]}
    )
    borrowing = peerage.Bias(tune={"ranker": {"ridge": grid}}).fit(demo)
    assert len(borrowing.recommend(1)) and borrowing.chosen == {"ranker.ridge": best}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (
            lambda demo: peerage.Bias().fit(demo).recommend(profile={1: [1, 2], 2: 5}),
            "not a number",
        ),
        (lambda demo: peerage.Bias().fit(demo).recommend(profile={1: 9}), "outside the scale"),
        (
            lambda demo: peerage.KNN(ranker="pga"),
            "does not rank items; try learned, popular, .* or none",
        ),
        (lambda demo: peerage.EASE().fit(demo).predict(1, 1), "predicts no ratings"),
        (lambda demo: peerage.KNN(ranker="none", tune={"ranker": {"ridge": [1]}}), "tune.ranker"),
        (lambda demo: peerage.Bias().fit(demo).recommend([1, 2], profile={1: 5}), "one user"),
    ],
)
def test_misuse_gets_a_clear_error(demo, misuse, message):
    with pytest.raises(PeerageError, match=message):
        misuse(demo)


def test_every_printed_list_figure_names_its_ranker(cli):
    labels = {
        "method=bias ranker=popular": "Popular, reordered by Bias",
        "method=ease": "EASE",
        "method=knn ranker=none": "KNN, by predicted rating",
    }
    for number, (options, label) in enumerate(labels.items()):
        assert f"\n{label} " in cli("train", *options.split(), f"hydra.run.dir=runs/{number}")[1]
    printed = cli("evaluate", "runs=runs", "out=report")[1]
    for text in (printed, *(Path("report", n).read_text() for n in ("report.html", "table.tex"))):
        assert all(label in text for label in labels.values())
    assert pd.read_csv("report/summary.csv")["lists"].tolist() == list(labels.values())
    assert "contribution" in cli("explain", "model=runs/1/model", "user=1", "item=2")[1]


EVENTS = pd.DataFrame(
    [("b", "x", 1, 1), ("b", "x", 5, 2), ("b", "y", None, 3), ("c", "x", 3, 4)],
    columns=["user", "item", "rating", "timestamp"],
)


def test_ratings_are_a_view_of_the_log_and_a_saved_model_keeps_it(tmp_path):
    peerage.Bias().fit(EVENTS).save(tmp_path / "model")
    ratings = peerage.load(tmp_path / "model").ratings
    assert profiles_of(ratings) == {"b": {"x": 5}, "c": {"x": 3}}
    events = ratings.events.to_frame().sort_values("timestamp", ignore_index=True)
    pd.testing.assert_frame_equal(events, EVENTS, check_dtype=False)
    parts = (ratings.select(ratings.users == user).events.timestamps.tolist() for user in (0, 1))
    assert list(parts) == [[1, 2], [4]]


def test_appending_renumbers_nothing_and_a_fit_sorts_the_ids():
    later = pd.DataFrame({"user": ["a", "c"], "item": "x", "rating": [2, 4], "timestamp": 9})
    first = peerage.read_events(EVENTS)
    both = first.append(peerage.read_events(later))
    assert list(both.user_ids) == ["b", "c", "a"] and both.users.tolist() == [0, 0, 0, 1, 2, 1]
    fitted = peerage.Bias().fit(both).ratings
    assert fitted.digest() == peerage.Ratings.from_frame(pd.concat([EVENTS, later])).digest()
