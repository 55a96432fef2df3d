"""The k best of each row: faster than `torch.topk`, and with a rule for ties."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from peerage.core.sparse import SparseRows

GROUP, ALIGNMENT = 4, 256
# Narrowing a row pays once it is this many times wider than k.
WIDE = 12
# One thread of NumPy's vectorised selection does the work of about this many of torch's.
NUMPY_WORTH = 5
PADDED_CELLS = 2**22


def padded_width(columns: int) -> int:
    """A width that `top_k` can narrow, with at least one spare column after the real ones."""
    return (columns // ALIGNMENT + 1) * ALIGNMENT


def top_k(scores: Tensor, k: int, *, in_order: bool = False) -> Tensor:
    """Positions of the k highest float32 scores; ties go to the lower. (B, N) -> (B, min(k, N)).

    The k best lie in the k groups with the best maxima. Taking maxima is far cheaper than
    selecting, so a wide row is narrowed by fours, again and again.

    >>> top_k(torch.tensor([[1.0, 5.0, 1.0, 1.0]]), 2, in_order=True)
    tensor([[1, 0]])
    """
    width = scores.size(1)
    if width % GROUP or width <= WIDE * k:
        positions = torch.arange(width, device=scores.device)
    else:
        groups = top_k(max_pool1d(scores, GROUP), k)  # (B, k)
        members = torch.arange(GROUP, device=scores.device)[:, None]
        positions = torch.add(members, groups[:, None], alpha=GROUP).flatten(1)  # (B, GROUP * k)
        scores = scores.gather(1, positions)
    keys = _keys(as_integers(scores), positions, positions.new_empty(scores.shape))
    return _smallest(keys, min(k, width), in_order) & 0xFFFFFFFF


def best_entries(matrix: SparseRows, columns: Tensor, values: Tensor) -> None:
    """Write each row's largest entries that are above 0 to `columns` and `values`. (R, k) each."""
    if not (blocks := list(matrix.by_length(PADDED_CELLS))):
        return
    # A row is copied as a window of the keys, which may reach past the last.
    keys = matrix.rows.new_empty(len(matrix.rows) + blocks[0][1].size(1))
    _keys(matrix.values.view(torch.int32).clamp_min(0), matrix.columns, keys[: len(matrix.rows)])
    for rows, real in blocks:
        windows = keys.unfold(0, real.size(1), 1)
        # The key 0 stands for a score of 0.
        padded = windows.index_select(0, matrix.offsets[rows]).masked_fill_(~real, 0)
        best = _smallest(padded, min(columns.size(1), real.size(1)), in_order=True)
        found = (best >> 32).neg_().clamp_min_(0).int().view(torch.float32)
        columns[rows, : best.size(1)] = (best & 0xFFFFFFFF).masked_fill_(found == 0, -1)
        values[rows, : best.size(1)] = found


def as_integers(floats: Tensor) -> Tensor:
    """Integers of the same width and order, which sort far faster. -0.0 comes before 0.0."""
    bits = floats.view(torch.int64 if floats.dtype == torch.float64 else torch.int32)
    kind = torch.iinfo(bits.dtype)
    # Negative floats count down as integers; this turns them round.
    return (bits >> kind.bits - 1).bitwise_and_(kind.max).bitwise_xor_(bits)


def _keys(scores: Tensor, positions: Tensor, out: Tensor) -> Tensor:
    """Distinct integers, least for the best: the int32 score above, and the position below."""
    return torch.sub(positions, out.copy_(scores), alpha=2**32, out=out)


def _smallest(keys: Tensor, k: int, in_order: bool) -> Tensor:
    """Overwrites `keys`. (B, N) -> (B, k)."""
    if not keys.is_cpu or torch.get_num_threads() > NUMPY_WORTH:
        return keys.topk(k, dim=1, largest=False, sorted=in_order).values
    keys.numpy().partition(k - 1)
    if in_order:
        keys[:, :k].numpy().sort()
    return keys[:, :k]


def look_up(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """matrix[rows[:, None], columns], faster. Overwrites `columns`. (P,), (P, W) -> (P, W)."""
    return take_cells(matrix, columns.add_(rows[:, None], alpha=matrix.size(1)))


def take_cells(matrix: Tensor, cells: Tensor) -> Tensor:
    """matrix.take(cells), faster. (P, W) -> (P, W)."""
    return matrix.view(1, -1).expand(len(cells), -1).gather(1, cells)
