from math import log
from statistics import mean

import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.data.datasets.demo import demo
from peerage.methods.experts.labels import GroupError, search_experts, strongest_on
from peerage.methods.experts.pairs import Expertise, Pairs
from tests import oracles
from tests.samples import flipped, profiles_of, random_profiles, ratings_of

CPU = Runtime(device="cpu")


def all_pairs(ratings):
    everyone = torch.arange(ratings.n_users)
    blocks = Expertise(ratings, CPU).with_everyone(everyone)
    return Pairs.joined([block.take(everyone.expand(len(block.users), -1)) for block in blocks])


def test_each_measure_matches_a_plain_loop():
    ratings = demo(n_users=20, n_items=30)
    ratings.item_table.loc[::3, "release_date"] = ""
    profiles, frame = profiles_of(ratings), ratings.to_frame()
    raters, last = flipped(profiles), frame["timestamp"].max()
    released = frame.groupby("item")["timestamp"].min().to_dict()
    for item, date in zip(ratings.item_ids, ratings.item_table["release_date"], strict=True):
        if date:
            released[item] = pd.Timestamp(date).timestamp()

    def measures(u, v):
        own, other, rows = profiles[u], profiles[v], frame[frame["user"] == v].itertuples()
        return [
            mean((last - row.timestamp) / (last - released[row.item]) for row in rows),
            log(1 + len(other)),
            mean(1 / log(1 + len(raters[item])) for item in other),
            mean(abs(rating - mean(raters[item].values())) / 4 for item, rating in other.items()),
            oracles.pearson(own, other),
            log(1 + len(own.keys() & other.keys())),
            log(1 + len(other.keys() - own.keys())),
        ]

    expected = np.array([[measures(u, v) for v in profiles] for u in profiles])
    pairs, others = all_pairs(ratings), ~np.eye(len(profiles), dtype=bool)
    np.testing.assert_allclose(pairs.features()[others], expected[others], atol=1e-5)
    weights = torch.linspace(-1, 1, 7)
    torch.testing.assert_close(pairs.score(weights), pairs.features() @ weights)


def test_running_sums_give_the_error_of_predicting_afresh():
    ratings = ratings_of(random_profiles(0, density=0.7))
    hidden = torch.arange(len(ratings)) % 4 == 0
    inner, held = ratings.select(~hidden), ratings.select(hidden)
    error = GroupError(all_pairs(inner), held)
    ids, known, truth = ratings.user_ids, profiles_of(inner), profiles_of(held)
    groups = (torch.arange(len(ids))[:, None] + torch.arange(1, 7)) % len(ids)
    error.start(groups[:, :4])
    error.try_swaps(groups[:, [2, 0]], groups[:, [5, 4]])
    second = torch.ones(len(ids), 1, dtype=torch.int64)
    error.keep(second, second == 1)
    error.try_swaps(groups[:, [2, 3]], groups[:, [5, 5]])
    error.keep(second, second == 0)

    def expected(user, group):
        weights = {other: oracles.pearson(known[user], known[other]) for other in ids[group]}
        return sum(
            abs(oracles.weighted_prediction(known, user, item, weights, (1, 5)) - rating)
            for item, rating in truth.get(user, {}).items()
        )

    afresh = [expected(user, group[2:].tolist()) for user, group in zip(ids, groups, strict=True)]
    tried = error.try_swaps(groups[:, [3, 1]], groups[:, [0, 5]])
    assert tried[:, 1].tolist() == pytest.approx(afresh, abs=0.03)


@pytest.mark.parametrize("at_once", [1, 25])
def test_the_search_finds_planted_experts(at_once):
    """The last ten users rate with little noise. Everyone else is as busy, and far noisier."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(60, 200)) * np.repeat([2, 0.2], [50, 10])[:, None]
    table = pd.DataFrame(random.normal(size=200) + noise, [f"{user:02}" for user in range(60)])
    ratings = peerage.Ratings.from_frame(table.round(1), layout="wide")
    hidden = torch.from_numpy(random.random(len(ratings)) < 0.25) & (ratings.users >= 50)
    pairs = all_pairs(ratings.select(~hidden)).rows(slice(50, None))
    pool = strongest_on(pairs, ["heavy_access", "similarity"], 100)

    def planted_share(swaps):
        found = search_experts(pool, ratings.select(hidden), 3, swaps, at_once, CPU.generator())
        assert (found.others != found.users[:, None]).all()
        assert all(len(set(group)) == 3 for group in found.others.tolist())
        return (found.others >= 50).float().mean()

    assert planted_share(0) < 0.3 and planted_share(1000) > 0.9
