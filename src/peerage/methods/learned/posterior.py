"""The Gaussian posterior of each user's or item's row, given the other side's."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from peerage.core.linalg import positive_inverse
from peerage.core.parallel import side_by_side
from peerage.core.runtime import spans
from peerage.core.sparse import SparseRows

CELLS_AT_ONCE, CELLS_ON_A_CARD = 2**18, 2**25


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
        cells, packed = first * size + second, means.new_empty(len(means), len(first))

        def pack(rows: slice) -> None:
            moments = torch.baddbmm(covariances[rows], design[rows, :, None], design[rows, None])
            moments[:, 0] = design[rows]  # The 1 has no variance.
            torch.gather(moments.flatten(1), 1, cells.expand(len(moments), -1), out=packed[rows])

        side_by_side(pack, _blocks(means), means.is_cpu)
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
    size, everyone = priors.size(1), slice(0, len(priors))
    targets = matrix.values - others.offsets.gather(0, matrix.columns)
    offset_covariances = matrix.pattern_times(others.with_offset, everyone)  # (R, K)
    right_hand_side = matrix.with_values(targets).times(others.design) - pad(
        offset_covariances[:, 1:], (1, 0)
    )
    error = targets.square().sum() + offset_covariances[:, 0].sum()

    means, covariances = torch.empty_like(priors), priors.new_empty(len(priors), size, size)
    precisions = precision.expand(len(priors), -1, -1)
    weighted = right_hand_side / noise + (priors[:, None] @ precision).squeeze(1)

    def solve(rows: slice) -> Tensor:
        packed = matrix.pattern_times(others.packed, rows)
        gram = packed.gather(1, others.unpack.expand(len(packed), -1)).view(-1, size, size)
        covariances[rows] = covariance = positive_inverse(precisions[rows].addcdiv(gram, noise))
        mean = covariance @ weighted[rows, :, None]
        means[rows] = mean.squeeze(-1)
        return covariance.baddbmm_(mean, mean.mT).mul_(gram).sum()

    error += sum(side_by_side(solve, _blocks(priors), priors.is_cpu))
    return means, covariances, error - 2 * (means * right_hand_side).sum()


def _blocks(rows: Tensor) -> list[slice]:
    """Runs of the rows (R, K), whose K x K matrices stay in a CPU's cache, or keep a GPU busy."""
    cells = CELLS_AT_ONCE if rows.is_cpu else CELLS_ON_A_CARD
    return spans(len(rows), max(1, cells // rows.size(1) ** 2))
