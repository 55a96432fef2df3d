"""Samples of large data, which bound the time that the ranker's tables take."""

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows

SAMPLED_EVENTS = 4_000_000


def some_users(matrix: SparseRows) -> SparseRows:
    return matrix.sampled(SAMPLED_EVENTS)


def shortened(matrix: SparseRows, most: Tensor | int, seed: int) -> SparseRows:
    """About `most` entries of each longer row. It is a number, or (R,)."""
    generator = torch.Generator().manual_seed(seed)
    draws = torch.rand(len(matrix.rows), generator=generator, device="cpu")
    shares = matrix.per_entry(most / matrix.counts)
    return matrix.where(draws.to(shares.device) < shares)


def thinned(matrix: SparseRows, entries: float, seed: int) -> SparseRows:
    """At most about so many entries, scaled up so that each row's sum stays about the same.

    A row keeps a number that follows the root of its length, so a short one keeps them all.
    """
    if len(matrix.rows) <= entries:
        return matrix
    roots = matrix.counts.sqrt()
    kept = shortened(matrix, roots * (entries / roots.sum()), seed)
    return kept.with_values(kept.values * kept.per_entry(matrix.counts / kept.counts))
