"""The promises that every method keeps."""

import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class
from peerage.evaluation.protocol import evaluate
from peerage.methods import METHODS
from peerage.model.model import Model
from tests.samples import profiles_of, ratings_of

RATINGS = demo(n_users=90, n_items=50)
((TRAIN, TEST),) = Holdout().cut(RATINGS)
PAIRS = TEST.to_frame()["user"], TEST.to_frame()["item"]


@pytest.fixture(scope="module", params=METHODS)
def make(request, quick_settings):
    def build(**options):
        settings = quick_settings.get(request.param, {})
        return estimator_class(request.param)(**{"device": "cpu", **settings, **options})

    return build


@pytest.fixture(scope="module")
def model(make):
    return make().fit(TRAIN)


@pytest.fixture
def predicts(make):
    if not make().method.predicts_ratings:
        pytest.skip("it only ranks")


def values(model):
    """Its predictions or, if it only ranks, the scores of its lists."""
    if not model.method.predicts_ratings:
        return model.recommend()["score"].to_numpy()
    return model.predict(*PAIRS)["prediction"].to_numpy()


def test_it_beats_the_overall_mean_and_stays_on_the_scale(model, predicts):
    truth, predicted = TEST.values.numpy(), values(model)
    assert np.abs(predicted - truth).mean() < 0.95 * np.abs(truth.mean() - truth).mean()
    assert predicted.min() >= 1 and predicted.max() <= 5


def test_batching_is_invisible(model, predicts):
    users, items = (column[::40] for column in PAIRS)
    singly = [model.predict(*pair)["prediction"][0] for pair in zip(users, items, strict=True)]
    np.testing.assert_allclose(singly, values(model)[::40], atol=1e-5)


def test_too_small_a_budget_is_refused_first_with_a_figure_that_is_enough(make, model, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(peerage.PeerageError) as refusal:
        patch.setattr(type(model.method), "fit", None)
        make(memory_gb=1e-6).fit(TRAIN)
    enough = make(memory_gb=float(re.search(r"memory_gb=([\d.]+)", str(refusal.value))[1])).fit(
        TRAIN
    )
    np.testing.assert_allclose(values(enough), values(model), atol=1e-5)
    assert len(enough.recommend([1, 2], n=3)) == 6


def test_row_order_changes_no_result(make, model):
    shuffled = peerage.Ratings.from_frame(RATINGS.to_frame().sample(frac=1, random_state=1))
    side = {"item_table": RATINGS.item_table, "reviews": RATINGS.reviews}
    ((train, _),) = Holdout().cut(replace(shuffled, **side))
    np.testing.assert_array_equal(values(make().fit(train)), values(model))


def test_case_test_ratings_change_no_prediction(make, predicts):
    undeclared = replace(RATINGS, declared_scale=None)
    pairs, tested = (part.users * part.n_items + part.items for part in (RATINGS, TEST))
    changed = replace(undeclared, values=RATINGS.values.masked_fill(torch.isin(pairs, tested), -40))
    before, after = (evaluate(make(), Holdout().cut(r)).predictions for r in (undeclared, changed))
    assert (after["rating"] == -40).all()
    pd.testing.assert_frame_equal(before.drop(columns="rating"), after.drop(columns="rating"))


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = peerage.load(tmp_path / "model", device="cpu")
    assert type(loaded) is type(model) and loaded.method == model.method
    np.testing.assert_array_equal(values(loaded), values(model))


def test_case_a_new_process_gives_the_same_predictions_and_lists(quick_settings, tmp_path):
    TRAIN.to_frame().to_csv(tmp_path / "ratings.csv", index=False)
    read = peerage.read_ratings(tmp_path / "ratings.csv")
    (tmp_path / "ratings.csv").unlink()
    ratings = replace(read, item_table=TRAIN.item_table, reviews=TRAIN.reviews)
    assert ratings.item_ids.equals(TRAIN.item_ids)
    models = {n: estimator_class(n)(**quick_settings.get(n, {})).fit(ratings) for n in METHODS}
    for name, model in models.items():
        model.save(tmp_path / name)
    code = (
        "import sys, peerage\nfor name in sys.argv[1:]:\n model = peerage.load(name)\n"
        " model.recommend().to_parquet(f'{name}.lists')\n"
        " if model.method.predicts_ratings:\n"
        "  model.predict(1, list(model.ratings.item_ids)).to_parquet(f'{name}.predictions')"
    )
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": "empty", "PEERAGE_CACHE": "empty"}
    command = [sys.executable, "-c", code, *METHODS]
    subprocess.run(command, cwd=tmp_path, env=os.environ | offline, check=True)
    for name, model in models.items():
        expected = {"lists": model.recommend()}
        if model.method.predicts_ratings:
            expected["predictions"] = model.predict(1, list(ratings.item_ids))
        for kind, frame in expected.items():
            pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{name}.{kind}"), frame)


def test_one_users_list_is_their_part_of_everyones(model):
    everyone = model.recommend(n=4)
    assert everyone.merge(TRAIN.to_frame()).empty
    own = everyone[everyone["user"] == "12"].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.recommend(12, n=4), own, atol=1e-5)


def test_an_explanation_sums_to_its_prediction(model, predicts):
    for pair in [*list(zip(*PAIRS, strict=True))[::15], ("new", 1), (1, "new")]:
        total = model.explain(*pair)["contribution"].sum()
        assert total == pytest.approx(model.predict(*pair)["prediction"][0].item(), abs=1e-12)


def test_case_a_profile_gets_a_list_with_no_refit_and_no_change(model, monkeypatch):
    before, profile = model.recommend(), profiles_of(TRAIN)["3"]
    monkeypatch.setattr(Model, "fit", None)
    top = model.recommend(profile=profile, n=5)
    assert len(top) == 5 and not set(top["item"]) & set(profile)
    assert len(set(top["item"]) & set(before["item"][before["user"] == "3"])) >= 3
    pd.testing.assert_frame_equal(model.recommend(), before)


def test_case_several_people_in_one_table_get_what_they_would_alone(model):
    people = TEST.to_frame()[:60].assign(
        user=lambda frame: "new " + frame["user"], rating=lambda frame: frame["rating"] * 0.9 + 0.3
    )
    together = model.recommend(profile=people)
    alone = [model.recommend(profile=rows) for _, rows in people.groupby("user")]
    assert len(alone) > 3
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True), atol=1e-5)


def test_case_a_longer_list_begins_with_the_shorter_one(model):
    short, long = model.recommend(n=10, allow_rated=True), model.recommend(n=50, allow_rated=True)
    pd.testing.assert_frame_equal(long[long["rank"] <= 10].reset_index(drop=True), short, atol=1e-5)
    assert (long.groupby("user")["score"].diff().dropna() <= 0).all()
    assert len(long.drop_duplicates(["user", "item"])) == 50 * RATINGS.n_users


def test_eight_threads_get_one_threads_answers_and_draw_no_random_number(make):
    def ask(model, user):
        lists = [model.recommend(user), model.recommend(user, profile={user % 7 + 1: 5})]
        return (
            [*lists, model.predict(user, [1, 2, "new"])] if model.method.predicts_ratings else lists
        )

    # A copy that has answered nothing yet, so that the threads also race to finish building it.
    fresh, users = make().fit(TRAIN), range(1, 17)
    other, stream = pickle.loads(pickle.dumps(fresh)), torch.get_rng_state()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(partial(ask, fresh), users))
    assert torch.get_rng_state().equal(stream)
    for user, frames in zip(users, together, strict=True):
        assert all(map(pd.DataFrame.equals, frames, ask(other, user)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "profiles",
    [{"a": {"x": 1, "y": 2}}, {"a": {"x": 1}, "b": {"x": 2}}, {n: {n: n % 5} for n in range(40)}],
    ids=["one user", "one item", "nothing shared"],
)
def test_tiny_data_gives_finite_predictions(method, profiles, quick_settings):
    ratings = ratings_of(profiles)
    side = pd.DataFrame({"item": ratings.item_ids[:1], "text": ["Fine"]})
    ratings = peerage.with_reviews(peerage.with_items(ratings, side), side)
    model = estimator_class(method)(**quick_settings.get(method, {})).fit(ratings)
    if model.method.predicts_ratings:
        answers = model.predict(ratings.user_ids[0], ratings.item_ids)
        assert np.isfinite(answers["prediction"]).all()
    for profile in (None, {ratings.item_ids[0]: 1}):
        assert np.isfinite(model.recommend(profile=profile, allow_rated=True)["score"]).all()
