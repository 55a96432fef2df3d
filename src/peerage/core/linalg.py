"""Dense linear algebra that several methods share."""

from collections.abc import Callable

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows

ITERATIONS, SPARE = 3, 8
DEGREE, LEAST_DAMPED = 3, 0.1
# A direction of a basis whose square is below this is rounding error.
DEPENDENT = 1e-5


def singular_vectors(matrix: SparseRows, transposed: SparseRows, count: int) -> Tensor:
    """The leading right singular vectors, by subspace iteration, and 0 past the last.

    R x C and C x R -> (C, count).
    """
    width = min(count + SPARE, matrix.n_columns)
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(matrix.n_columns, width, generator=generator, device="cpu")
    basis = basis.to(matrix.values.device)
    for _ in range(ITERATIONS):
        basis = torch.linalg.qr(transposed.times(matrix.times(basis)))[0].contiguous()
    projected = matrix.times(basis)
    _, rotation = torch.linalg.eigh((projected.T @ projected).double())
    directions = basis @ rotation.flip(1)[:, :count].float()
    return torch.nn.functional.pad(directions, (0, count - directions.size(1)))


def principal_components(centered: Tensor, count: int) -> Tensor:
    """Scaled together to a mean square of 1, and 0 past the last. (R, D) -> (R, count)."""
    _, axes = torch.linalg.eigh((centered.T @ centered).double())
    components = centered @ axes.flip(1)[:, :count].float()
    components = (components / components.square().mean().sqrt()).nan_to_num()
    return torch.nn.functional.pad(components, (0, count - components.size(1)))


def positive_inverse(matrices: Tensor) -> Tensor:
    """Invert positive definite matrices, with no wait for a GPU. (..., K, K) -> (..., K, K)."""
    identity = torch.eye(matrices.size(-1), device=matrices.device)
    root = torch.linalg.solve_triangular(
        torch.linalg.cholesky_ex(matrices).L, identity, upper=False
    )
    return root.mT @ root


def leading_eigenvectors(
    matrix: SparseRows, transposed: SparseRows, count: int, passes: int
) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of A'A, which must be at most 1, and their vectors.

    A normalised graph's eigenvalues lie close together, which plain powers are slow to part. So
    each pass applies a Chebyshev polynomial that damps all below the smallest one found so far.
    R x C and C x R -> (K,), (C, K), with K at most `count`. Empty columns change nothing.
    """

    def gram(vectors: Tensor) -> Tensor:
        return transposed.times(matrix.times(vectors))

    used = (transposed.counts > 0).nonzero().squeeze(1)
    width = min(count + SPARE, len(used))
    start = torch.randn(len(used), width, generator=torch.Generator().manual_seed(0), device="cpu")
    basis = matrix.values.new_zeros(matrix.n_columns, width)
    basis[used] = start.to(used.device)
    values, basis = _ritz_pairs(gram(basis), gram)
    for _ in range(passes):
        half = values[-1].clamp_min(LEAST_DAMPED) / 2
        earlier, basis = basis, gram(basis).div_(half).sub_(basis)
        for _ in range(DEGREE - 1):
            earlier, basis = basis, gram(basis).mul_(2 / half).sub_(basis, alpha=2).sub_(earlier)
        values, basis = _ritz_pairs(basis, gram)
    return values[:count], basis[:, :count].contiguous()


def _ritz_pairs(basis: Tensor, gram: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The best eigenvalues, falling, and vectors in the span of a basis. (C, K) -> (K,), (C, K)."""
    basis = torch.nn.functional.normalize(basis, dim=0)
    squares, axes = torch.linalg.eigh((basis.T @ basis).double())
    basis = (
        basis @ (axes * squares.abs().clamp_min(DEPENDENT).rsqrt() * (squares > DEPENDENT)).float()
    )
    values, axes = torch.linalg.eigh((basis.T @ gram(basis)).double())
    return values.flip(0).clamp(0, 1).float(), basis @ axes.flip(1).float()
