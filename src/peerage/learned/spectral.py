"""The main directions of a sparse matrix, by subspace iteration."""

import torch
from torch import Tensor

from peerage.neighbors.rows import SparseRows

ITERATIONS, SPARE = 3, 8


def main_directions(matrix: SparseRows, flipped: SparseRows, count: int) -> Tensor:
    """The leading right singular vectors, and 0 past the last. R x C and C x R -> (C, count)."""
    width = min(count + SPARE, matrix.n_columns)
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(matrix.n_columns, width, generator=generator, device="cpu")
    basis = basis.to(matrix.values.device)
    for _ in range(ITERATIONS):
        basis = torch.linalg.qr(flipped.times(matrix.times(basis)))[0].contiguous()
    projected = matrix.times(basis)
    _, rotation = torch.linalg.eigh((projected.T @ projected).double())
    directions = basis @ rotation.flip(1)[:, :count].float()
    return torch.nn.functional.pad(directions, (0, count - directions.size(1)))


def damped(matrix: SparseRows, row_weights: Tensor, column_weights: Tensor) -> SparseRows:
    """Each entry times its row's and its column's weight. (R,), (C,)."""
    weights = row_weights.gather(0, matrix.rows) * column_weights.gather(0, matrix.columns)
    return matrix.with_values(matrix.values * weights)
