import pytest
import torch

from peerage.core.runtime import Runtime
from peerage.core.topk import padded_width
from peerage.methods.genetic.similarity import WeightedScores
from peerage.neighbors.average import weighted_average
from peerage.neighbors.search import NeighborSearch
from tests.samples import random_profiles, ratings_of


@pytest.mark.parametrize("levels", [3, 10_000], ids=["ties", "distinct"])
@pytest.mark.parametrize("positive", [0.02, 0.6], ids=["few", "many"])
@pytest.mark.parametrize("rankings", [1, 9])
def test_shortlists_and_scans_both_match_a_plain_loop(levels, positive, rankings):
    ratings = ratings_of(random_profiles(1, users=3000, items=8, density=0.3))
    matrix, k = ratings.by_user, 4
    generator = torch.Generator().manual_seed(0)
    ends = torch.randint(
        1, levels, (2, 10, padded_width(matrix.n_rows)), generator=generator
    ).float()
    ends *= torch.rand(ends.shape[1:], generator=generator) < positive
    ends[..., matrix.n_rows :] = 0
    scores = WeightedScores(*ends, torch.rand(10, rankings, generator=generator))
    rows, columns = torch.cartesian_prod(torch.arange(10), torch.arange(8)).T.contiguous()

    deviations, expected = matrix.centered().dense(torch.nan), torch.empty(rankings, len(rows))
    for ranking in range(rankings):
        scored = scores.ranking(ranking)
        for pair, (row, column) in enumerate(zip(rows, columns, strict=True)):
            raters = deviations[:, column].isfinite().nonzero().flatten()
            best = raters[scored[row, raters].argsort(descending=True, stable=True)[:k]]
            expected[ranking, pair] = (
                scored[row, best] @ deviations[best, column] / scored[row, best].sum()
            )

    search = NeighborSearch(matrix.centered().transposed(), k, Runtime(device="cpu"))
    assert search.shortlists_pay(1, columns)
    for shortlists in (False, True):
        votes = torch.zeros_like(expected)
        for ranking, pairs, *terms in search.choose(scores, rows, columns, shortlists=shortlists):
            votes[ranking, pairs] = weighted_average(*terms)
        torch.testing.assert_close(votes, expected, equal_nan=True)


def test_shortlists_after_pruning_are_the_head_of_each_ranking():
    generator = torch.Generator().manual_seed(0)
    scores = WeightedScores(
        *torch.randn(2, 30, 8192, generator=generator), torch.linspace(0, 1, 9).expand(30, -1)
    )
    unsure = 0
    for ranking, (others, best, bound) in enumerate(scores.shortlists(64, Runtime(device="cpu"))):
        ordered = scores.ranking(ranking).sort(descending=True, stable=True)
        sure = best.isfinite()
        assert torch.equal(others[sure], ordered.indices[:, :64][sure])
        assert (ordered.values.gather(1, sure.sum(dim=1, keepdim=True))[:, 0] <= bound).all()
        unsure += (~sure).float().mean() / 9
    assert 0 < unsure < 0.5
