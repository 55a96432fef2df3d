import pytest
import torch

import peerage
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.methods.learned import sources
from peerage.neighbors import blocks
from tests import oracles
from tests.samples import flipped, random_profiles, ratings_of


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
    known = (train.counts[0][test.users] > 0) & (train.counts[1][test.items] > 0)
    found = model.fitted.predictor.predict(test.users[known], test.items[known])
    monkeypatch.setattr(blocks, "DENSE_OTHERS_CELLS", 0)
    expected = model.fitted.predictor.predict(test.users[known], test.items[known])
    torch.testing.assert_close(found.margins, expected.margins)
    torch.testing.assert_close(found.values, expected.values)
