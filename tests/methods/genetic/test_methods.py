from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.data.splits import Holdout, hold_out
from peerage.evaluation.protocol import evaluate
from peerage.methods.genetic import algorithm as genetic
from peerage.methods.genetic.fitness import error_curves
from tests import oracles
from tests.samples import every_pair, profiles_of, random_profiles, ratings_of


def mae(model, ratings):
    return evaluate(model, Holdout().cut(ratings)).means["mae"]


def planted_groups(seed=0, users=240, items=400, circles=12):
    """Two crowds, each with its own items. Within a crowd, a circle favours the same few items.

    Users "s.." agree across circles, so the overlap J misleads and w should be near 1. Users "j.."
    agree only within their circle, and too faintly for S to notice, so w should be near 0.
    """
    random = np.random.default_rng(seed)
    circle = np.arange(users) % circles
    frames = []
    for crowd, tastes, noise in (
        ("s", np.arange(users) // (users // circles), 0.5),
        ("j", circle, 0.5),
    ):
        favoured = (random.random((circles, items)) < 0.35)[circle]
        rows, columns = np.nonzero(random.random((users, items)) < np.where(favoured, 0.95, 0.1))
        values = random.normal(size=(circles, items))[tastes[rows], columns]
        values += random.normal(0, noise, len(rows))
        if crowd == "j":
            # Everyone rates a few loud items at random: they swamp the correlation.
            loud = random.normal(0, 9, (users, 12))
            rows = np.append(rows, np.arange(users).repeat(12))
            columns = np.append(columns, np.tile(items + np.arange(12), users))
            values = np.append(values, loud)
        ids = {"user": [f"{crowd}{row}" for row in rows], "item": [f"{crowd}{c}" for c in columns]}
        frames.append(pd.DataFrame({**ids, "rating": values.round(1)}))
    return peerage.Ratings.from_frame(pd.concat(frames))


@pytest.mark.parametrize("method", ["WGA", "PGA"])
def test_predictions_match_a_plain_loop_with_the_learned_weights(method):
    profiles = random_profiles(0, users=30, density=0.6)
    settings = {"shrinkage": 0} if method == "PGA" else {}
    model = getattr(peerage, method)(k=3, validation=0.3, **settings).fit(ratings_of(profiles))
    weights = dict(zip(model.ratings.user_ids, model.state["weights"].tolist(), strict=True))
    users, items = every_pair(profiles)
    expected = [
        oracles.knn(profiles, user, item, 3, oracles.blended(weights[user]), (1, 5))
        for user, item in zip(users, items, strict=True)
    ]
    assert (len(set(weights.values())) > 1) == (method == "PGA")
    np.testing.assert_allclose(model.predict(users, items)["prediction"], expected, atol=1e-5)


def test_fitness_is_the_error_on_ratings_cut_from_the_training_part():
    inner, validation = hold_out(ratings_of(random_profiles(1, density=0.7)), 0.2, seed=0)
    known, hidden, grid = profiles_of(inner), profiles_of(validation), [0, 0.25, 0.5, 0.75, 1]
    expected = [
        [
            sum(
                abs(oracles.knn(known, user, item, 4, oracles.blended(w), (1, 5)) - rating)
                for item, rating in hidden.get(user, {}).items()
            )
            for w in grid
        ]
        for user in validation.user_ids
    ]
    (curves,) = error_curves(inner, validation, (1, 5), "pearson", [4], 5, Runtime(device="cpu"))
    np.testing.assert_allclose(curves.sum(dim=1), expected, atol=1e-4)


def test_the_grid_agrees_with_exact_fitness(demo):
    assert mae(peerage.PGA(), demo) == pytest.approx(mae(peerage.PGA(grid=None), demo), abs=0.001)


def test_pga_finds_planted_weights_and_beats_wga():
    ratings = planted_groups()
    by_similarity = torch.tensor(ratings.user_ids.str.startswith("s"))
    shared = mae(peerage.WGA(k=10), ratings)
    model = peerage.PGA(k=10)
    assert mae(model, ratings) < 0.98 * shared
    weights = model.state["weights"].cpu()
    assert weights[by_similarity].median() > 0.75 and weights[~by_similarity].median() < 0.25


def test_the_early_stop_ends_the_search(demo):
    assert len(peerage.WGA(stop_mae=5).fit(demo).state["history"]) == 1
    assert len(peerage.WGA(stop_mae=0).fit(demo).state["history"]) == 21


@pytest.mark.parametrize(("annealing", "power"), [("printed", -1), ("sharpening", 1)])
def test_selection_pressure_follows_its_schedule(demo, monkeypatch, annealing, power):
    seen, odds = [], genetic.selection_odds
    monkeypatch.setattr(genetic, "selection_odds", lambda c, s: seen.append(s) or odds(c, s))
    peerage.WGA(annealing=annealing, pressure=2, generations=3).fit(demo)
    assert seen == pytest.approx(2 * np.log([2, 3, 4]) ** power)


def test_tuning_pays_on_ml100k(real_data):
    ratings = peerage.load_dataset("ml100k")
    knn, wga, pga = (mae(method(), ratings) for method in (peerage.KNN, peerage.WGA, peerage.PGA))
    assert max(wga, pga) < 0.988 * knn
    assert pga < 1.002 * wga


def test_the_papers_threshold_applies_to_the_papers_data_sets_alone(demo):
    def generations(name, **settings):
        return len(peerage.WGA(**settings).fit(replace(demo, name=name)).state["history"]) - 1

    assert (generations("ml100k"), generations("demo")) == (0, 20)
    assert generations("ml100k", stop_mae=None) == 20
