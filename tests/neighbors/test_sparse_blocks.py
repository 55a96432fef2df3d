"""Sparse blocks give what dense ones give, for work that does not grow with users x users."""

import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import peerage
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.neighbors import comparison, narrow_block
from tests.samples import ratings_of

((TRAIN, TEST),) = Holdout().cut(long_tailed(700, 400, 5000))
MODELS = {
    "knn": lambda: peerage.KNN(k=3, memory_gb=0.002),
    "cosine items": lambda: peerage.KNN(k=3, similarity="cosine", item_based=True),
    "pga": lambda: peerage.PGA(k=3, similarity="msd"),
    "su": lambda: peerage.SU(k=300, memory_gb=0.01),
    "pe": lambda: peerage.PE(k=5, swaps=20),
    "learned": lambda: peerage.Learned(sweeps=1, epochs=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_both_ways_give_the_same_answers(name, monkeypatch):
    answers = []
    for cost in (0, 10**9):
        monkeypatch.setattr(comparison, "CO_RATING_COST", cost)
        model, pairs = MODELS[name]().fit(TRAIN), TEST.to_frame()
        user, item = TRAIN.to_frame().iloc[0, :2]
        lists = model.recommend(TRAIN.user_ids[:50])
        answers.append(
            [model.predict(pairs), lists, model.similar_users(), model.explain(user, item)]
        )
    for linked, tiled in zip(*answers, strict=True):
        pd.testing.assert_frame_equal(linked, tiled, atol=1e-5)


class Written(TorchDispatchMode):
    """Counts the elements of every new tensor."""

    elements = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        if isinstance(result, torch.Tensor) and not operation._schema.returns[0].alias_info:
            self.elements += result.numel()
        return result


@pytest.mark.parametrize("method", ["KNN", "PGA", "SU"])
def test_work_follows_the_co_ratings(method):
    def work(towns):
        """Towns share no item, so co-ratings grow with their number, and users x users faster."""
        town = long_tailed(200, 100, 1000).to_frame()
        copies = (
            town.assign(user=town["user"] + f"-{n}", item=town["item"] + f"-{n}")
            for n in range(towns)
        )
        ((train, test),) = Holdout().cut(peerage.Ratings.from_frame(pd.concat(copies)))
        with Written() as written:
            getattr(peerage, method)().fit(train).fitted.predict(test.users, test.items)
        return written.elements

    assert work(80) < 5 * work(20)


def test_a_pair_whose_raters_share_nothing_with_the_user_gets_the_mean(monkeypatch):
    monkeypatch.setattr(comparison, "CO_RATING_COST", 0)
    ratings = ratings_of({"a": {"x": 1, "y": 2}, "b": {"z": 5}})
    assert peerage.PGA().fit(ratings).predict("a", "z").iloc[0, 2:].tolist() == [
        1.5,
        "fallback:no_neighbors",
    ]


@pytest.mark.parametrize(
    "model", [peerage.KNN(item_based=True, jaccard=True), peerage.PGA()], ids=["items", "users"]
)
def test_a_narrow_block_gives_the_dense_blocks_bits(model, demo, monkeypatch):
    found, original = [], comparison.narrow_block
    monkeypatch.setattr(comparison, "CO_RATING_COST", 10**9)
    monkeypatch.setattr(
        comparison, "narrow_block", lambda *a: found.append(original(*a)) or found[-1]
    )
    monkeypatch.setattr(narrow_block, "MOST_SHARE", 1)
    few = (7, range(1, 20)) if isinstance(model, peerage.KNN) else (range(1, 20), 7)
    narrow = model.fit(demo).predict(*few)
    assert found[-1] is not None
    monkeypatch.setattr(comparison, "narrow_block", lambda *a: None)
    assert narrow.equals(model.predict(*few))
