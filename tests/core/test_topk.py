import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from peerage.core import topk
from peerage.core.sparse import SparseRows


@pytest.mark.parametrize("numpy_worth", [0, 1000], ids=["torch", "numpy"])
@given(
    seed=st.integers(0, 999),
    width=st.sampled_from([1, 7, 64, 250, 1024, 6144]),
    k=st.integers(1, 70),
    levels=st.sampled_from([2, 9, 10_000]),
)
def test_top_k_is_the_head_of_a_stable_sort(numpy_worth, seed, width, k, levels):
    generator = torch.Generator().manual_seed(seed)
    scores = torch.randint(-levels, levels, (5, width), generator=generator) / 7
    scores[0, ::2] = -torch.inf
    expected = scores.argsort(dim=1, descending=True, stable=True)[:, :k]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(topk, "NUMPY_WORTH", numpy_worth)
        assert torch.equal(topk.top_k(scores, k, in_order=True), expected)
        assert torch.equal(topk.top_k(scores, k).sort().values, expected.sort().values)


@given(seed=st.integers(0, 999), k=st.integers(1, 12))
def test_best_entries_are_each_rows_largest_above_zero(seed, k):
    generator = torch.Generator().manual_seed(seed)
    levels = torch.tensor([-torch.inf, -2.0, -0.0, 0.0, 0.5, 1.0, 3.0])
    dense = levels[torch.randint(7, (9, 20), generator=generator)]
    kept = torch.rand(9, 20, generator=generator) < torch.linspace(0, 1, 9).roll(seed)[:, None]
    matrix = SparseRows(*kept.nonzero().T, dense[kept], 9, 20)
    columns, values = torch.full((9, k), -1), torch.zeros(9, k)
    topk.best_entries(matrix, columns, values)
    best, order = torch.where(kept & (dense > 0), dense, 0).sort(descending=True, stable=True)
    assert torch.equal(values, best[:, :k])
    assert torch.equal(columns, order.masked_fill(best == 0, -1)[:, :k])
