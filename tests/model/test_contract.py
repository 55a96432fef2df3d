"""The promises that every method keeps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer

import peerage
from peerage.data.demo import demo
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate
from peerage.methods import METHODS
from peerage.model.classes import model_class
from peerage.text.encoder import Encoder
from tests.samples import ratings_of

RATINGS = demo(n_users=90, n_items=50)
((TRAIN, TEST),) = Holdout().cut(RATINGS)
PAIRS = TEST.to_frame()["user"], TEST.to_frame()["item"]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module", params=METHODS)
def make(request, quick_settings):
    def build(**options):
        settings = quick_settings.get(request.param, {})
        return model_class(request.param)(**{"device": "cpu", **settings, **options})

    return build


@pytest.fixture(scope="module")
def model(make):
    return make().fit(TRAIN)


def values(model):
    return model.predict(*PAIRS)["prediction"].to_numpy()


def test_it_beats_the_overall_mean_and_stays_on_the_scale(model):
    truth, predicted = TEST.values.numpy(), values(model)
    assert np.abs(predicted - truth).mean() < 0.95 * np.abs(truth.mean() - truth).mean()
    assert predicted.min() >= 1 and predicted.max() <= 5


def test_batching_is_invisible(model):
    users, items = (column[::40] for column in PAIRS)
    singly = [model.predict(*pair)["prediction"][0] for pair in zip(users, items, strict=True)]
    np.testing.assert_allclose(singly, values(model)[::40], atol=1e-5)


def test_the_memory_budget_changes_no_result(make, model):
    np.testing.assert_allclose(values(make(memory_gb=0.001).fit(TRAIN)), values(model), atol=1e-5)


def test_row_order_changes_no_result(make, model):
    shuffled = peerage.Ratings.from_frame(RATINGS.to_frame().sample(frac=1, random_state=1))
    side = {"item_table": RATINGS.item_table, "reviews": RATINGS.reviews}
    ((train, _),) = Holdout().cut(replace(shuffled, **side))
    np.testing.assert_array_equal(values(make().fit(train)), values(model))


def test_case_test_ratings_change_no_prediction(make):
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
    pd.testing.assert_frame_equal(loaded.predict(*PAIRS), model.predict(*PAIRS), check_exact=True)


def test_no_tensor_is_made_on_the_default_device(make, model, monkeypatch):
    def on_cpu(function):
        def wrapped(*arguments, **options):
            with torch.device("cpu"):
                return function(*arguments, **options)

        return wrapped

    # These two belong to other libraries, which do make such tensors.
    monkeypatch.setattr(Trainer, "fit", on_cpu(Trainer.fit))
    monkeypatch.setattr(Encoder, "fetch", on_cpu(Encoder.fetch))
    with torch.device("meta"):
        elsewhere = values(make().fit(TRAIN))
    np.testing.assert_allclose(elsewhere, values(model), atol=1e-5)


@needs_cuda
def test_cuda_repeats_itself_and_agrees_with_the_cpu(make, model):
    first, second = (values(make(device="cuda").fit(TRAIN)) for _ in range(2))
    np.testing.assert_allclose(first, second, atol=1e-5)
    # Searches draw other random numbers on a GPU, so only their quality is comparable.
    errors = [
        np.abs(predicted - TEST.values.numpy()).mean() for predicted in (first, values(model))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


@needs_cuda
def test_a_model_saved_on_the_cpu_predicts_the_same_on_cuda(model, tmp_path):
    model.save(tmp_path / "model")
    moved = peerage.load(tmp_path / "model", device="cuda")
    np.testing.assert_allclose(values(moved), values(model), atol=1e-4)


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
    answers = (
        model_class(method)(**quick_settings.get(method, {}))
        .fit(ratings)
        .predict(ratings.user_ids[0], ratings.item_ids)
    )
    assert np.isfinite(answers["prediction"]).all()
