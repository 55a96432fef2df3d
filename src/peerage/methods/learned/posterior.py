"""The Gaussian posterior of each user's or item's row, given the other side's."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.core.linalg import positive_inverse
from peerage.core.parallel import side_by_side
from peerage.core.runtime import spans
from peerage.core.sparse import SparseRows

SOLVED_AT_ONCE, SOLVED_ON_A_CARD = 512, 16_384


def as_design(rows: Tensor) -> Tensor:
    """What the other side's row is multiplied by: 1 for its offset, then the factors."""
    return pad(rows[:, 1:], (1, 0), value=1)


class Moments(NamedTuple):
    """What solving one side needs of the C rows of the other."""

    offsets: Tensor  # (C,)
    design: Tensor  # (C, K)
    with_offset: Tensor  # (C, K), the covariance of each entry with the offset
    # The design's second moments are symmetric, so only their upper triangles are kept.
    packed: Tensor  # (C, K (K + 1) / 2)
    unpack: Tensor  # (K K,), each cell's place there

    @classmethod
    def of(cls, means: Tensor, covariances: Tensor) -> Self:
        size, design = means.size(1), as_design(means)
        first, second = torch.triu_indices(size, size, device=means.device)
        unpack = first.new_empty(size, size)
        unpack[first, second] = unpack[second, first] = torch.arange(
            len(first), device=first.device
        )
        packed = covariances.flatten(1).index_select(1, first * size + second) * (first > 0)
        packed.addcmul_(design[:, first], design[:, second])
        return cls(
            means[:, 0].contiguous(),
            design,
            covariances[:, 0].contiguous(),
            packed,
            unpack.flatten(),
        )


def solve_rows(
    matrix: SparseRows, others: Moments, priors: Tensor, precision: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's posterior mean (R, K) and covariance (R, K, K), and the expected squared error.

    The priors' precision is (K, K), or (R, K, K).
    """
    size, pattern = priors.size(1), matrix.pattern()
    targets = matrix.values - others.offsets.gather(0, matrix.columns)
    offset_covariances = pattern.times(others.with_offset)  # (R, K)
    right_hand_side = matrix.with_values(targets).times(others.design) - pad(
        offset_covariances[:, 1:], (1, 0)
    )
    error = targets.square().sum() + offset_covariances[:, 0].sum()

    means, covariances = torch.empty_like(priors), priors.new_empty(len(priors), size, size)
    packed, precisions = pattern.times(others.packed), precision.expand(len(priors), -1, -1)
    pulls = right_hand_side / noise + (priors[:, None] @ precision).squeeze(1)

    def solve(rows: slice) -> Tensor:
        gram = packed[rows].index_select(1, others.unpack).view(-1, size, size)
        covariances[rows] = covariance = positive_inverse(gram / noise + precisions[rows])
        mean = covariance @ pulls[rows, :, None]
        means[rows] = mean.squeeze(-1)
        return (gram * torch.baddbmm(covariance, mean, mean.mT)).sum()

    at_once = SOLVED_AT_ONCE if priors.is_cpu else SOLVED_ON_A_CARD
    error += sum(side_by_side(solve, spans(len(priors), at_once), priors.is_cpu))
    return means, covariances, error - 2 * (means * right_hand_side).sum()
