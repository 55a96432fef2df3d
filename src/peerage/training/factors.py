"""Matrix factorisation with offsets, on standardised ratings."""

import torch
from torch import Tensor, nn

from peerage.core.runtime import spans
from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings
from peerage.training.network import Network

START_STD = 0.03
OFFSET_PENALTY = 5.0
SOLVED_AT_ONCE = 256


def standard_units(train: Ratings) -> tuple[float, float]:
    """The ratings' mean and deviation."""
    std, mean = torch.std_mean(train.values.double(), correction=0)
    return mean.item(), std.item() or 1.0


class Scaled(Network):
    """Works in standard units, so that one set of defaults suits any rating scale."""

    def __init__(self, train: Ratings) -> None:
        super().__init__()
        self.mean, self.std = standard_units(train)

    def rating(self, standard: Tensor) -> Tensor:
        return self.mean + self.std * standard


class Factors(Scaled):
    """Each row of `users` and `items` is an offset, then F factors.

    A row with n ratings pays `regularization` x sqrt(n) on its squared factors.
    """

    users: nn.Parameter
    items: nn.Parameter
    users_cost: Tensor
    items_cost: Tensor

    def __init__(self, train: Ratings, factors: int, regularization: float) -> None:
        super().__init__(train)
        self.regularization = regularization
        for name, counts in zip(("users", "items"), train.counts, strict=True):
            table = nn.functional.pad(START_STD * torch.randn(len(counts), factors), (1, 0))
            self.register_parameter(name, nn.Parameter(table))
            costs = self.std**2 * self.costs(counts, factors)
            self.register_buffer(f"{name}_cost", costs, persistent=False)

    def costs(self, counts: Tensor, factors: int) -> Tensor:
        """(R,) -> (R, 1 + F)."""
        each = (self.regularization * counts.clamp_min(1).sqrt())[:, None].expand(-1, factors)
        return nn.functional.pad(each, (1, 0), value=OFFSET_PENALTY)

    def item_rows(self, items: Tensor) -> Tensor:
        """(B,) -> (B, 1 + F)."""
        return self.items.index_select(0, items)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rate(self.users.index_select(0, users), self.item_rows(items))

    def rate(self, user: Tensor, item: Tensor) -> Tensor:
        """From the rows of B users and B items. (B, 1 + F), (B, 1 + F) -> (B,)."""
        # The product of the two offsets is taken back out, which is cheaper than slicing.
        offsets = user[:, 0], item[:, 0]
        product = (user * item).sum(dim=1) - offsets[0] * offsets[1]
        return self.rating(product + offsets[0] + offsets[1])

    def penalties(self) -> list[tuple[nn.Parameter, Tensor]]:
        return [(self.users, self.users_cost), (self.items, self.items_cost)]

    def solve_rows(self, history: SparseRows, item_rows: Tensor) -> Tensor:
        """Rows for Q users, by ridge regression on the items' rows, or the other way round.

        Q x I, (I, K) -> (Q, K).
        """
        size, parts = item_rows.size(1), []
        for span in spans(history.n_rows, SOLVED_AT_ONCE):
            users = torch.arange(span.start, span.stop, device=item_rows.device)
            own, items = history.take(users).with_used_columns()
            rows = item_rows[items]
            design = nn.functional.pad(rows[:, 1:], (1, 0), value=1)
            targets = (own.values - self.mean) / self.std - rows[own.columns, 0]
            gram = own.pattern().times((design[:, :, None] * design[:, None]).flatten(1))
            gram = gram.view(-1, size, size) + self.costs(own.counts, size - 1).diag_embed()
            parts.append(torch.linalg.solve_ex(gram, own.with_values(targets).times(design))[0])
        return torch.cat(parts)
