"""Similarities from co-rating sums. Each is symmetric, and 0 where it is undefined."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.neighbors.sums import ScaledRows, Sums

SimilarityName = Literal["pearson", "cosine", "msd"]

# A variance under this share of its mean square is rounding error: the ratings are constant.
ROUNDING = 1e-5
# The root of 0 is slow, so we take the root of this squared. Beside a real root it vanishes.
TINY = 2.0**-50


def pearson(sums: Sums) -> Tensor:
    """Correlation over the shared columns, centred on their own means."""
    x, xx, y, yy = sums.total(1, 0), sums.total(2, 0), sums.total(0, 1), sums.total(0, 2)
    covariance = sums.total(1, 1).mul_(sums.n).addcmul_(x, y, value=-1)
    return _over_root(covariance, _variance(sums, x, xx).mul_(_variance(sums, y, yy)))


def cosine(sums: Sums) -> Tensor:
    """Cosine of the raw ratings on the shared columns."""
    return _over_root(sums.total(1, 1), sums.total(2, 0).mul_(sums.total(0, 2)))


def msd(sums: Sums) -> Tensor:
    """1 - mean((x - y)^2) / range^2."""
    squared = sums.total(2, 0).add_(sums.total(0, 2)).sub_(sums.total(1, 1), alpha=2)
    largest = sums.n * sums.span**2
    return squared.neg_().add_(largest).div_(largest).nan_to_num_(0, 0, 0).clamp_(0, 1)


def jaccard(sums: Sums) -> Tensor:
    """|A and B| / |A or B|."""
    union = (sums.x_sizes.clamp_min(1) + sums.y_sizes).sub_(sums.n)
    return torch.div(sums.n, union, out=union)


def overlap(sums: Sums) -> Tensor:
    """|A and B|."""
    return sums.n.clone()


def _variance(sums: Sums, total: Tensor, squares: Tensor) -> Tensor:
    """n^2 times the variance, or exactly 0 for constant ratings. Overwrites both tensors."""
    variance = squares.mul_(sums.n).sub_(total.mul_(total))
    return variance if sums.exact else variance.mul_(total.mul_(ROUNDING).lt_(variance))


def _over_root(product: Tensor, squared_norm: Tensor) -> Tensor:
    """product / sqrt(squared_norm). Dividing before the root keeps equal fractions equal."""
    ratio = torch.div(product * product, squared_norm, out=squared_norm)
    return ratio.nan_to_num_(0, 0, 0).clamp_(TINY**2, 1).sqrt_().sub_(TINY).mul_(product.sign_())


SIMILARITIES: dict[SimilarityName, Callable[[Sums], Tensor]] = {
    "pearson": pearson,
    "cosine": cosine,
    "msd": msd,
}


def scaled_rows(name: SimilarityName, matrix: SparseRows, scale: tuple[float, float]) -> ScaledRows:
    """Only Pearson ignores a shift of one row's ratings, so only its rows are centred."""
    return ScaledRows(matrix, scale[1] - scale[0], centered=name == "pearson")
