from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.datasets.demo import demo
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout, NewItems
from peerage.evaluation.protocol import evaluate
from peerage.methods.bias import fit_biases
from peerage.methods.learned import covariance, latent, sources
from peerage.methods.learned import fitting as learned
from peerage.methods.learned.content import regress_rows
from peerage.methods.learned.examples import inner_folds
from peerage.methods.learned.posterior import Moments, solve_rows
from peerage.methods.learned.standardized import Standardized
from tests import oracles
from tests.samples import flipped, random_profiles, ratings_of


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


def test_a_rows_posterior_matches_sampling_the_other_side():
    generator = torch.Generator().manual_seed(0)
    others, roots = (
        torch.randn(4, 3, generator=generator),
        torch.randn(4, 3, 3, generator=generator) / 3,
    )
    ratings, prior, noise = torch.tensor([1.0, -2, 0, 0.5]), torch.ones(1, 3), torch.tensor(0.5)
    matrix = SparseRows(torch.zeros(4).long(), torch.arange(4), ratings, 1, 4)
    (mean,), (spread,), _ = solve_rows(
        matrix, Moments.of(others, roots @ roots.mT), prior, torch.eye(3), noise
    )
    draws = others + (roots @ torch.randn(50_000, 4, 3, 1, generator=generator)).squeeze(-1)
    design = draws.index_fill(2, torch.tensor(0), 1)
    precision = (design.mT @ design).mean(0) / noise + torch.eye(3)
    pull = (design * (ratings - draws[..., 0])[..., None]).sum(1).mean(0) / noise + prior[0]
    torch.testing.assert_close(spread, precision.inverse(), atol=0.01, rtol=0)
    torch.testing.assert_close(mean, precision.inverse() @ pull, atol=0.01, rtol=0)


def test_the_gaussian_is_recovered_and_conditioned_on():
    random = np.random.default_rng(0)
    truth = 0.5 * np.eye(4) + 0.5 * np.outer([1, 1, -1, 0.5], [1, 1, -1, 0.5])
    full = random.multivariate_normal([0, 1, 0, -1], truth, 5000)
    table = pd.DataFrame(
        np.where(random.random(full.shape) < 0.7, full, np.nan), columns=list("abcd")
    )
    matrix = peerage.Ratings.from_frame(table.rename_axis("user"), layout="wide").by_user
    gaussian = covariance.fit_gaussian(matrix)
    np.testing.assert_allclose(gaussian, [[0, 1, 0, -1], *truth], atol=0.06)
    one = SparseRows(torch.tensor([0]), torch.tensor([0]), torch.tensor([2.0]), 1, 4)
    exact = torch.tensor(np.vstack([np.zeros(4), truth])).float()
    found = covariance.expected(exact, one, torch.tensor([0]), torch.tensor([2]))
    assert found[0].tolist() == pytest.approx([-1, 0.75])


def test_guessed_rows_leave_their_own_item_out():
    from sklearn.linear_model import Ridge

    generator = torch.Generator().manual_seed(0)
    content = torch.randn(200, 3, generator=generator)
    rows, counts = (
        content[:, :1] + 0.3 * torch.randn(200, 1, generator=generator),
        torch.arange(200),
    )
    regression = regress_rows(content, rows, counts)
    guessed = regression.left_out
    assert regression(content[:1]).item() == pytest.approx(guessed[0].item(), abs=1e-5)
    for item in (0, 150):
        weights = (counts / (counts + 10)).index_fill(0, torch.tensor(item), 0)
        expected = Ridge(alpha=0.5).fit(content, rows[:, 0], weights).predict(content[[item]])
        assert guessed[item].item() == pytest.approx(expected[0], abs=0.02)


@pytest.mark.parametrize("side", ["users", "items"])
def test_each_source_finds_the_plain_loops_candidates(side):
    ratings = ratings_of(random_profiles(0, users=15, items=12, density=0.7))
    features = peerage.Learned(k=3, device="cpu").fit(ratings).fitted.predictor.features
    entries = list(zip(ratings.users.tolist(), ratings.items.tolist(), strict=True))
    rows = {}
    for (user, item), residual in zip(
        entries, features.known.residuals.values.tolist(), strict=True
    ):
        rows.setdefault(user, {})[item] = round(20 * residual)
    rows, turn = (rows, 1) if side == "users" else (flipped(rows), -1)

    def affinity(a, b):
        n = len(a.keys() & b.keys())
        return (oracles.cosine(a, b) + 0.3) * n / (n + 50) * oracles.jaccard(a, b) ** 0.5

    for pairs, slots, _ in features.sources[side == "items"].neighbors(
        ratings.users, ratings.items, None
    ):
        for pair, filled in zip(pairs.tolist(), slots.tolist(), strict=True):
            row, column = entries[pair][::turn]
            expected = {
                (other, column)[::turn] for other in oracles.nearest(rows, row, column, 3, affinity)
            }
            assert {entries[slot] for slot in filled if slot >= 0} == expected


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


def test_user_neighbours_come_from_the_pool_and_are_its_best():
    ratings = ratings_of(random_profiles(0, users=30, items=12, density=0.7))
    pooled, everyone = (
        peerage.Learned(k=30, pool=pool, device="cpu")
        .fit(ratings)
        .fitted.predictor.features.sources[0]
        for pool in (500, None)
    )
    heavy = set(ratings.counts[0].argsort(descending=True, stable=True)[:10].tolist())

    def raters(source):
        found = {}
        for pairs, entries, _ in source.neighbors(ratings.users, ratings.items, None):
            found |= {
                p: set(ratings.users[e[e >= 0]].tolist())
                for p, e in zip(pairs.tolist(), entries, strict=True)
            }
        return found

    expected = {pair: users & heavy for pair, users in raters(everyone).items()}
    assert raters(pooled) == expected and any(expected.values())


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


def test_factors_from_a_start_or_a_sample_are_as_good_as_from_nothing(monkeypatch):
    train, test = next(Holdout().cut(long_tailed(1500, 400, 90_000)))

    def fitted(ratings, start=None):
        known = Standardized.of(ratings, fit_biases(ratings, Runtime(device="cpu")))
        inputs = known.matrix, known.residuals.values, known.biases.item / known.std
        found = latent.fit_latent(*inputs, torch.zeros(400, 0), 10, 6, start=start)
        errors = known.rating(found.predict(test.users, test.items)) - test.values
        return found, errors.square().mean().sqrt()

    plain = fitted(train)[1]
    started = fitted(train, fitted(next(Holdout().cut(train)).train)[0])[1]
    monkeypatch.setattr(latent, "SAMPLED_RATINGS", 20_000)
    sampled = fitted(train)[1]
    assert plain < 0.9 * test.values.std()
    assert started != plain != sampled and max(started, sampled) < 1.005 * plain


def test_the_most_rated_items_are_compared_on_the_ratings_of_heavy_raters(monkeypatch):
    monkeypatch.setattr(sources, "POOLED_ITEMS", 150)
    ratings, seen = long_tailed(400, 200, 20_000), 0
    heavy = sources.heavy_raters(ratings.counts[0], sources.ITEM_POOLS * 1000)
    model = peerage.Learned(epochs=1, sweeps=1, pool=1000, device="cpu").fit(ratings)
    source, rated = model.fitted.predictor.features.sources[1], ratings.by_user.pattern().dense()
    shared, users, items = rated[heavy].T @ rated[heavy], ratings.users[::50], ratings.items[::50]
    compared = ratings.counts[1].argsort(descending=True, stable=True).argsort() < 150
    assert 10 < len(heavy) < 100 and not compared[items].all()
    for pairs, entries, features in source.neighbors(users, items, None):
        filled, others, seen = entries >= 0, ratings.items[entries], seen + len(pairs)
        assert compared[others[filled]].all() and not filled[~compared[items[pairs]]].any()
        assert (ratings.users[entries] == users[pairs, None])[filled].all()
        overlaps = (2 * features[..., 2] + 3).exp()
        torch.testing.assert_close(overlaps[filled], shared[items[pairs, None], others][filled])
    assert seen >= len(users)


def test_a_dense_pool_of_users_gives_the_same_predictions(monkeypatch):
    train, test = next(Holdout().cut(long_tailed(400, 200, 12_000)))
    model = peerage.Learned(epochs=1, sweeps=1, pool=2000, device="cpu").fit(train)
    assert model.fitted.predictor.features.sources[0]._comparison.few_others
    monkeypatch.setattr(sources, "DENSE_POOL_CELLS", 0)
    plain = model.method.predictor(model.ratings, model.state, model.runtime)
    known = (train.counts[0][test.users] > 0) & (train.counts[1][test.items] > 0)
    found, expected = (
        each.predict(test.users[known], test.items[known])
        for each in (model.fitted.predictor, plain)
    )
    torch.testing.assert_close(found.margins, expected.margins)
    torch.testing.assert_close(found.values, expected.values)
