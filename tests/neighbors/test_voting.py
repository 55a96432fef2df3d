import pytest
import torch

from peerage.neighbors.blocks import padded_width
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.voting import Voters
from peerage.runtime import Runtime
from tests.samples import random_profiles, ratings_of


@pytest.mark.parametrize("levels", [3, 10_000], ids=["ties", "distinct"])
@pytest.mark.parametrize("positive", [0.02, 0.6], ids=["few", "many"])
def test_shortlists_and_scans_both_match_a_plain_loop(levels, positive):
    ratings = ratings_of(random_profiles(1, users=700, items=12, density=0.25))
    matrix, k = SparseRows.by_user(ratings), 4
    generator = torch.Generator().manual_seed(0)
    scores = torch.randint(
        1, levels, (20, padded_width(matrix.n_rows)), generator=generator
    ).float()
    scores *= torch.rand(scores.shape, generator=generator) < positive
    scores[:, matrix.n_rows :] = 0
    rows, columns = torch.cartesian_prod(torch.arange(20), torch.arange(12)).T.contiguous()

    deviations = matrix.centered().dense(torch.nan)
    expected = []
    for row, column in zip(rows, columns, strict=True):
        raters = deviations[:, column].isfinite().nonzero().flatten()
        best = raters[scores[row, raters].argsort(descending=True, stable=True)[:k]]
        expected.append(scores[row, best] @ deviations[best, column] / scores[row, best].sum())

    voters = Voters(matrix.centered().transposed(), k, Runtime(device="cpu"))
    assert voters.shortlists_pay(1, columns)
    for shortlists in (False, True):
        votes = voters.vote(scores, torch.relu, rows, columns, shortlists=shortlists)
        torch.testing.assert_close(votes, torch.stack(expected), equal_nan=True)
