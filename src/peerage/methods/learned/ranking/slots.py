"""Find which of an item's neighbours are among a query's candidates."""

import torch
from torch import Tensor


class Slots:
    """The C candidates of B queries. Its memory follows the distinct candidates of the batch."""

    def __init__(self, items: Tensor, n_items: int) -> None:
        self.items, (count, self._spare) = items, items.shape
        distinct, places = items.int().unique(return_inverse=True)
        self._width = len(distinct) + 1
        self._places = distinct.new_full([n_items + 1], len(distinct))
        self._places[distinct] = torch.arange(len(distinct), dtype=torch.int32, device=items.device)
        self._slots = items.new_full((count, self._width), self._spare, dtype=torch.int16)
        own = torch.arange(self._spare, dtype=torch.int16, device=items.device)
        self._slots.scatter_(1, places, own.expand(count, -1))
        # An item is a candidate twice if it stands in for a new one. One slot then has its sums.
        self.filled = self._slots.gather(1, places).long()

    def find(self, rows: Tensor, items: Tensor) -> Tensor:
        """Each item's slot in its query, or else the spare slot C. The item `n_items` is padding.

        (P,), (P, K) -> (P, K).
        """
        cells = self._places.index_select(0, items.flatten()).view_as(items)
        cells += (rows * self._width).int()[:, None]
        return self._slots.view(-1).index_select(0, cells.flatten()).view_as(items).long()

    def spread(self, rows: Tensor, items: Tensor, values: Tensor) -> Tensor:
        """Put each value in its item's slot. (P,), (P, K), (P, K) -> (P, C + 1)."""
        return values.new_zeros(len(values), self._spare + 1).scatter_(
            1, self.find(rows, items), values
        )
