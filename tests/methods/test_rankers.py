"""The rankers against plain dense formulas, and the promises that each keeps on a log."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.data.splits import PerUser
from peerage.estimators import estimator_class
from peerage.evaluation.protocol import evaluate
from peerage.methods.ials import START_STD
from peerage.methods.learned.ranking import training
from tests.samples import purchases

LOG = peerage.Ratings.from_frame(purchases())
RANKERS = ["learned", "popular", "cooccurrence", "ials", "ease"]
AMOUNTS = np.zeros((LOG.n_users, LOG.n_items))
np.add.at(AMOUNTS, (LOG.unrated.users, LOG.unrated.items), LOG.unrated.weights)
HAD = (AMOUNTS > 0).astype(float)


@pytest.fixture(scope="module", params=RANKERS)
def make(request):
    return lambda **options: estimator_class(request.param)(device="cpu", **options)


@pytest.fixture(scope="module")
def model(make):
    table = pd.DataFrame({"item": range(60), "aisle": np.arange(60) % 3, "price": np.arange(60)})
    titles = [f"{'Red' if n % 2 else 'Blue'} thing {n}" for n in range(60)]
    return make().fit(peerage.with_items(LOG, table.assign(title=titles)))


def all_scores(model):
    lists = model.recommend(n=LOG.n_items, allow_rated=True)
    table = lists.pivot(index="user", columns="item", values="score")
    return table.loc[LOG.user_index.labels, LOG.item_index.labels].to_numpy()


def with_popularity(scores):
    return scores.clip(0) + 1e-3 * HAD.mean(axis=0)


def test_ease_matches_a_ridge_regression_of_each_item_on_the_others():
    weights = np.zeros((LOG.n_items, LOG.n_items))
    for item in range(LOG.n_items):
        others = np.arange(LOG.n_items) != item
        design = HAD[:, others]
        system = design.T @ design + 20 * np.eye(LOG.n_items - 1)
        weights[others, item] = np.linalg.solve(system, design.T @ HAD[:, item])
    found = all_scores(peerage.EASE(ridge=20).fit(LOG))
    np.testing.assert_allclose(found, with_popularity(HAD @ weights), atol=1e-5)


@pytest.mark.parametrize("factors", [4, 40])
def test_ials_matches_alternating_dense_solves(factors):
    confidences = 1 + 3 * np.log2(1 + AMOUNTS)

    def solved(had, confidences, others):
        systems = [others.T * c @ others + 5 * np.eye(factors) for c in confidences]
        return np.linalg.solve(systems, ((confidences * had) @ others)[..., None])[..., 0]

    start = torch.randn(LOG.n_items, factors, generator=torch.Generator().manual_seed(0))
    items = START_STD * start.double().numpy()
    for _ in range(3):
        items = solved(HAD.T, confidences.T, solved(HAD, confidences, items))
    model = peerage.IALS(factors=factors, confidence=3, regularization=5, sweeps=3).fit(LOG)
    expected = with_popularity(solved(HAD, confidences, items) @ items.T)
    np.testing.assert_allclose(all_scores(model), expected, atol=2e-4)


def test_cooccurrence_matches_its_formula():
    half = HAD / HAD.sum(axis=1, keepdims=True) ** 0.25 / HAD.sum(axis=0) ** 0.5
    table = half.T @ half * (1 - np.eye(LOG.n_items))
    np.testing.assert_allclose(all_scores(peerage.Cooccurrence().fit(LOG)), HAD @ table, atol=1e-5)


def test_popular_halves_an_event_with_its_age():
    days = {"old": [0, 0, 0], "new": [20, 20]}
    rows = [(f"{i}{n}", i, 1.7e9 + 86400 * d) for i in days for n, d in enumerate(days[i])]
    model = peerage.Popular(half_life_days=10).fit(
        pd.DataFrame(rows, columns=["user", "item", "time"])
    )
    assert model.recommend("x")["score"].tolist() == pytest.approx([2 / 5, 3 / 4 / 5])


def test_learned_finds_what_people_buy_again_and_their_department():
    folds = list(PerUser().cut(LOG))
    learned, plain = (evaluate(m(), folds).means for m in (peerage.Learned, peerage.Cooccurrence))
    assert learned["ndcg_at_10"] > max(plain["ndcg_at_10"], 1.5 * learned["popular_ndcg_at_10"])


def test_learned_finds_the_next_step_of_a_sequence():
    starts = np.random.default_rng(0).integers(50, size=400)
    rows = [
        (user, (start + 7 * step) % 50, 1.7e9 + step)
        for user, start in enumerate(starts)
        for step in range(6)
    ]
    model = peerage.Learned().fit(pd.DataFrame(rows, columns=["user", "item", "time"]))
    assert (model.recommend(range(400), n=1)["item"] == (starts + 42) % 50).all()


def test_a_network_that_gains_nothing_gives_way_to_the_best_signal(monkeypatch):
    monkeypatch.setattr(training, "LEARNING_RATE", 1e-9)
    model = peerage.Learned().fit(LOG)
    network, single = model.state["validation"].values()
    assert model.state["network"] is None and single > network
    top = model.recommend(n=3)
    assert (top["item"] % 3 == top["user"] % 3).mean() > 0.8


def test_sampling_the_candidates_keeps_every_hit_and_their_order():
    hits = torch.rand(500, 200, generator=torch.Generator().manual_seed(0)) < 0.02
    places, chances = training._sampled_places(hits, 64, torch.Generator().manual_seed(1))
    assert (places.diff() > 0).all() and hits.gather(1, places).sum() == hits.sum()
    assert (1 / chances).sum(dim=1).tolist() == pytest.approx([200] * 500)


def test_case_test_events_change_no_list(make):
    ((train, test),) = PerUser().cut(LOG)
    changed = test.to_frame().assign(item=lambda frame: frame["item"] * 7 % 60, weight=50)
    other = peerage.Ratings.from_frame(pd.concat([train.to_frame(), changed]))
    models = make(), make()
    for model, log in zip(models, (LOG, other), strict=True):
        evaluate(model, PerUser().cut(log))
    pd.testing.assert_frame_equal(*(model.recommend() for model in models))


def test_case_shuffled_ids_change_no_list_beyond_noise(make):
    frame = purchases(users=600)
    users, items = (np.random.default_rng(1).permutation(count) for count in (600, 60))
    shuffled = frame.assign(user=users[frame["user"]], item=items[frame["item"]])
    first, second = (make().fit(each).recommend(n=5) for each in (frame, shuffled))
    first = first.assign(user=users[first["user"]], item=items[first["item"]])
    assert len(first.merge(second, on=["user", "item"])) > 0.85 * len(first)


def test_a_saved_model_gives_the_same_lists_alone_together_and_for_a_profile(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, everyone = peerage.load(tmp_path / "model", device="cpu"), model.recommend()
    pd.testing.assert_frame_equal(loaded.recommend(), everyone)
    own = everyone[everyone["user"] == 7].reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded.recommend(7), own, atol=1e-5)
    twin = loaded.recommend(profile=purchases().query("user == 7").assign(user=-1))
    assert len(set(twin["item"]) & set(own["item"])) >= 9


def test_lists_hold_own_items_only_where_events_repeat(make, model):
    had = LOG.to_frame()[["user", "item"]]
    assert len(model.recommend().merge(had)) and model.recommend(allow_rated=False).merge(had).empty
    assert make().fit(replace(LOG, declared_repeats=False)).recommend().merge(had).empty


def test_filters_apply_before_the_cut(model):
    top = model.recommend(where={"aisle": [0, 1], "price": ">=45"}, exclude=[45, "blue thing 46"])
    assert top.groupby("user")["item"].agg(set).tolist() == [{48, 49, 51, 52, 54, 55, 57, 58}] * 150
    assert set(model.similar_items(0, where={"aisle": 0}, exclude=[3])["similar"] % 3) == {0}


@pytest.mark.parametrize("diversity", [0, 0.5])
def test_an_offset_continues_the_list(model, diversity):
    for ask in (model.recommend, model.similar_items):
        whole, rest = ask(3, 15, diversity=diversity), ask(3, 5, offset=10, diversity=diversity)
        pd.testing.assert_frame_equal(whole[10:].reset_index(drop=True), rest, atol=1e-6)


def test_diversity_spreads_a_list_over_the_departments(model):
    def commonest_share(lists):
        return (
            (lists["item"] % 3).groupby(lists["user"]).value_counts().groupby("user").max().mean()
        )

    plain, varied = (model.recommend(diversity=diversity) for diversity in (0, 0.7))
    assert commonest_share(varied) < commonest_share(plain) or commonest_share(plain) <= 4
    assert varied.query("rank == 1")["item"].equals(plain.query("rank == 1")["item"])


def test_a_profile_may_be_a_list_of_ids_or_titles(model):
    assert model.recommend(profile=["red thing 3", 6]).equals(model.recommend(profile=[3, 6]))
    with pytest.raises(
        peerage.PeerageError, match=r"title of no item. The nearest are: Red thing 3"
    ):
        model.recommend(profile=["Rde thing 3"])


def test_an_explanation_sums_to_the_score(model):
    top = model.recommend(profile=[3, 6, 9, 12, 15], n=1, allow_rated=False)
    parts = model.explain(item=top["item"][0], profile=[3, 6, 9, 12, 15])
    assert parts["contribution"].sum() == pytest.approx(top["score"][0], rel=1e-4)
    assert parts["part"][0] == ("popularity" if isinstance(model, peerage.Popular) else "you had")
