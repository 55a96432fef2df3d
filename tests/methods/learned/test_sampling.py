"""The samples that bound the ranker's time on large data."""

import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate
from peerage.methods.learned.ranking import sampling, sequences, similar_users, tables


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_short_rows_whole_and_every_rows_sum(seed):
    matrix = long_tailed(3000, 2000, 60_000, seed).by_user.pattern()
    thin, short = sampling.thinned(matrix, 30_000, seed), matrix.counts <= 4
    assert 20_000 < len(thin.rows) < 31_000 and short.any()
    assert torch.equal(thin.counts[short], matrix.counts[short])
    torch.testing.assert_close(thin.sums[thin.counts > 0], matrix.sums[thin.counts > 0])
    assert sampling.thinned(matrix, 60_000, seed) is matrix


def test_lists_from_samples_are_nearly_as_good(demo, monkeypatch):
    def quality():
        model = peerage.Learned(neighbors=False, epochs=1, sweeps=1, cuts=2)
        return evaluate(model, Holdout().cut(demo), ranking=True).means["ndcg_at_10"]

    whole = quality()
    for module in (sampling, sequences):
        monkeypatch.setattr(module, "SAMPLED_EVENTS", len(demo) // 4)
    monkeypatch.setattr(tables, "MOST_TERMS", 10 * len(demo))
    sampled = quality()
    assert sampled != whole and sampled > 0.9 * whole


def test_a_long_history_is_compared_by_its_rarest_items(monkeypatch):
    monkeypatch.setattr(similar_users, "USERS_PER_QUERY", 100)
    ratings = long_tailed(200, 100, 3000)
    counts, pairs = ratings.counts[1].tolist(), ratings.histories.pattern
    kept = similar_users.SimilarUsers(ratings, Runtime(device="cpu"))._rarest(pairs)
    assert len(kept.rows) < len(pairs.rows)
    for user in range(200):
        expected, reached = [], 0
        for item in sorted(pairs.columns[pairs.rows == user].tolist(), key=counts.__getitem__):
            expected, reached = expected + [item] * (reached < 100), reached + counts[item]
        assert kept.columns[kept.rows == user].tolist() == expected
