import numpy as np
import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.methods.bias import fit_biases
from peerage.methods.learned import covariance, latent
from peerage.methods.learned.content import regress_rows
from peerage.methods.learned.posterior import Moments, solve_rows
from peerage.methods.learned.standardized import Standardized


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
