"""Dense linear algebra that several methods share."""

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows

ITERATIONS, SPARE = 3, 8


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
