from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.splits import Holdout, NewItems
from peerage.evaluation.protocol import evaluate
from peerage.methods.learned import fitting as learned
from peerage.methods.learned import predictor
from peerage.methods.learned.examples import inner_folds


@pytest.fixture(scope="module")
def tested(demo):
    model, folds = peerage.Learned(device="cpu"), list(Holdout(test_fraction=0.3).cut(demo))
    return model, evaluate(model, folds), folds


@pytest.fixture(scope="module")
def on_films():
    """The demo's ratings come from factors, which leaves the network nothing to learn."""
    return peerage.Learned(device="cpu").fit(
        peerage.load_dataset("movielens_sample", min_ratings=60)
    )


def against_bias(ratings, split):
    errors = (
        evaluate(m, split.cut(ratings)).means["rmse"] for m in (peerage.Learned(), peerage.Bias())
    )
    return next(errors) / next(errors)


def test_no_feature_has_seen_its_own_label(monkeypatch):
    ratings, seen, original = demo(n_users=40, n_items=30), [], learned.out_of_fold
    monkeypatch.setattr(learned, "out_of_fold", lambda *a: seen.append(original(*a)) or seen[-1])
    fold = inner_folds(len(ratings), len(ratings), seed=0)[0]
    for values in (ratings.values, ratings.values.index_fill(0, fold, 1)):
        peerage.Learned(sweeps=2, epochs=1).fit(replace(ratings, values=values))
    before, after = (each.examples for each, _ in seen)
    for first, second in zip(before.inputs, after.inputs, strict=True):
        torch.testing.assert_close(first[: len(fold)], second[: len(fold)], rtol=0, atol=0)
    assert not before.inputs[0].equal(after.inputs[0])


def test_the_parts_of_an_explanation_match_plain_formulas(on_films):
    """The last part is a remainder, so the sum alone could not fail."""
    model, user, item = on_films, "15", "1"
    state, frame = model.state, model.ratings.to_frame()
    parts = model.explain(user, item, full=True)
    u, i = model.ratings.user_ids.get_loc(user), model.ratings.item_ids.get_loc(item)
    weights = {name: tensor.double().numpy() for name, tensor in state["network"].items()}
    users, items = (state["latent"][side].double().numpy() for side in ("users", "items"))
    mean, std, bias = state["bias"]["mean"].item(), state["std"].item(), state["bias"]
    assert state["network_weight"] == 1 and weights["share"] > 0

    def baseline(u, i):
        return mean + bias["user"][u].item() + bias["item"][i].item()

    def factors(u, i):
        return mean + std * (users[u, 0] + items[i, 0] + users[u, 1:] @ items[i, 1:])

    expected, votes = {("taste", ""): factors(u, i) - baseline(u, i)}, []
    pair, features = torch.tensor([[u], [i]]), model.fitted.predictor.features
    for number, source in enumerate(features.sources[:2]):
        *_, (_, (entries,), (inputs,)) = source.neighbors(*pair, None)
        layer = {n.split(".", 2)[2]: w for n, w in weights.items() if f"attention.{number}" in n}
        hidden = (
            inputs[entries >= 0].numpy() @ layer["hidden.weight"].T + layer["hidden.bias"]
        ).clip(0)
        attention = np.exp(hidden @ layer["out.weight"].T + layer["out.bias"])
        rows = frame.iloc[entries[entries >= 0].tolist()]
        at = zip(
            model.ratings.user_ids.get_indexer(rows["user"]),
            model.ratings.item_ids.get_indexer(rows["item"]),
            strict=True,
        )
        residuals = rows[["rating"]].to_numpy() - [[baseline(*p), factors(*p)] for p in at]
        terms = attention * residuals / (attention.sum(axis=0) + 1)
        shares = weights["share"] * terms @ weights["linear"][19 + 4 * number :][:2]
        expected |= {
            (source.label, other): share
            for other, share in zip(rows[["user", "item"][number]], shares, strict=True)
        }
        votes += [*terms.sum(axis=0) / std, *np.log(attention.sum(axis=0) + 1)]
    inputs = np.concatenate([features.summary(*pair)[1][0], votes, np.zeros(4)])
    hidden = weights["perceptron.0.weight"] @ inputs + weights["perceptron.0.bias"]
    head = (
        weights["perceptron.2.weight"][0] @ (hidden / (1 + np.exp(-hidden)))
        + weights["perceptron.2.bias"][0]
    )
    inputs[[19, 20, 23, 24]] = 0  # The votes themselves, which the neighbours' parts hold.
    expected["network's adjustment", ""] = (
        weights["share"] * std * (head + weights["linear"] @ inputs)
    )
    found = parts.set_index(["part", "id"])["contribution"]
    assert found[:3].sum() == pytest.approx(baseline(u, i), abs=1e-5) and len(expected) > 20
    assert found[3:].to_dict() == pytest.approx(expected, abs=1e-5)


def test_it_is_well_ahead_of_knn_and_its_intervals_hold(tested):
    _, evaluation, folds = tested
    assert evaluation.means["rmse"] < 0.96 * evaluate(peerage.KNN(), folds).means["rmse"]
    rows = evaluation.predictions
    assert rows["rating"].between(rows["lower"], rows["upper"]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    assert rows["prediction"].between(rows["lower"], rows["upper"]).all()


def test_intervals_are_narrower_for_steadier_users():
    random = np.random.default_rng(0)
    table = random.normal(size=40) + random.normal(size=(100, 40)) * np.tile([0.2, 1], 50)[:, None]
    ratings = peerage.Ratings.from_frame(pd.DataFrame(table).rename_axis("user"), layout="wide")
    rows = evaluate(peerage.Learned(), Holdout().cut(ratings)).predictions
    steady, erratic = (rows["upper"] - rows["lower"]).groupby(rows["user"].astype(int) % 2).mean()
    assert steady < 0.5 * erratic


def test_time_and_the_objective_each_do_their_job():
    """Each sitting has a mood, and a tenth of the ratings are spiteful."""
    random, rows = np.random.default_rng(0), np.arange(6000)
    mood, spite = random.normal(size=600)[rows // 10], -6 * (random.random(6000) < 0.1)
    frame = pd.DataFrame(
        {
            "user": rows // 60,
            "item": random.permutation(6000) % 600,
            "timestamp": rows // 10 * 86_400,
        }
    )
    ratings = peerage.Ratings.from_frame(frame.assign(rating=mood + spite))
    timed, untimed, robust = (
        evaluate(
            peerage.Learned(neighbors=False, **settings), Holdout().cut(ratings), test_times=True
        ).means
        for settings in ({}, {"use": []}, {"objective": "absolute"})
    )
    assert timed["rmse"] < 0.97 * untimed["rmse"] and robust["mae"] < 0.95 * timed["mae"]


def test_times_may_be_dates_or_missing(on_films):
    dated = on_films.predict(15, [2, 2], ["2005-06-01", None])["prediction"]
    assert dated[0] == pytest.approx(on_films.predict(15, 2, 1117584000)["prediction"][0])
    assert dated[1] == pytest.approx(on_films.predict(15, 2)["prediction"][0]) != dated[0]


def test_an_unrated_item_is_predicted_from_its_metadata(demo):
    assert against_bias(demo, NewItems()) < 0.98


@pytest.mark.parametrize("kind", ["few", "noise", "thin"])
def test_it_is_never_much_worse_than_bias(kind, demo):
    random, count = np.random.default_rng(0), 3000
    users = random.integers(2500 if kind == "thin" else 100, size=count)
    items = random.integers(60, size=count)
    stars = random.integers(1, 6, count) + (kind == "thin") * (items % 3)
    ratings = peerage.Ratings.from_frame(
        pd.DataFrame({"user": users, "item": items, "rating": stars})
    )
    assert (
        against_bias(*(demo, Holdout(keep=500)) if kind == "few" else (ratings, Holdout(repeats=3)))
        < 1.005
    )


def test_a_refit_keeps_the_networks_and_is_as_good_as_a_fresh_fit(demo):
    whole, test = next(Holdout().cut(demo))
    model = peerage.Learned().fit(next(Holdout().cut(whole)).train)
    networks = model.state["network"], model.fitted.ranker().state["network"]
    model.refit(whole)
    assert (
        model.state["network"] is networks[0]
        and model.fitted.ranker().state["network"] is networks[1]
    )
    warm, fresh = (
        peerage.score(
            whole, test, predictions=each.predict(test.to_frame()), lists=each.recommend()
        )
        for each in (model, peerage.Learned().fit(whole))
    )
    assert warm["rmse"] < 1.005 * fresh["rmse"] and warm["ndcg_at_10"] > 0.95 * fresh["ndcg_at_10"]


def test_new_films_beat_bias_on_movie_reviews(real_data):
    assert against_bias(peerage.load_dataset("movie_reviews"), NewItems()) < 0.98


def test_an_interrupted_refit_leaves_the_model_as_it_was(demo, monkeypatch):
    part, rest = next(Holdout().cut(demo))
    model = peerage.Learned(epochs=1, sweeps=2, cuts=1).fit(part)
    model.withhold(rest)
    before = model.recommend()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(learned, "fit_latent", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.refit(demo)
    pd.testing.assert_frame_equal(model.recommend(), before)


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_lists_skip_the_network_only_where_it_has_no_weight(on_films, weight, monkeypatch):
    calls, outputs = [], predictor.network_outputs
    monkeypatch.setitem(on_films.state, "network_weight", weight)
    monkeypatch.setattr(predictor, "network_outputs", lambda *a: calls.append(a) or outputs(*a))
    listed = on_films.recommend(15)
    assert bool(calls) == (weight > 0)
    asked = on_films.predict(listed["user"], listed["item"])
    np.testing.assert_allclose(listed["prediction"], asked["prediction"], atol=1e-5)
    assert (asked["prediction"] - asked["lower"]).round(4).nunique() > 1
