"""Matrix factorisation with offsets, on standardised ratings."""

import torch
from torch import Tensor, nn

from peerage.data.ratings import Ratings
from peerage.training.network import Network

START_SPREAD = 0.03
OFFSET_PENALTY = 5.0


class Scaled(Network):
    """Works in standard units, so that one set of defaults suits any rating scale."""

    def __init__(self, train: Ratings) -> None:
        super().__init__()
        spread, mean = torch.std_mean(train.values.double(), correction=0)
        self.mean, self.spread = mean.item(), spread.item() or 1.0

    def rating(self, standard: Tensor) -> Tensor:
        return self.mean + self.spread * standard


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
            table = nn.functional.pad(START_SPREAD * torch.randn(len(counts), factors), (1, 0))
            self.register_parameter(name, nn.Parameter(table))
            self.register_buffer(f"{name}_cost", self.costs(counts, factors), persistent=False)

    def costs(self, counts: Tensor, factors: int) -> Tensor:
        """(R,) -> (R, 1 + F)."""
        each = (self.regularization * counts.clamp_min(1).sqrt())[:, None].expand(-1, factors)
        return nn.functional.pad(each, (1, 0), value=OFFSET_PENALTY)

    def item_rows(self, items: Tensor) -> Tensor:
        """(B,) -> (B, 1 + F)."""
        return self.items.index_select(0, items)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        user, item = self.users.index_select(0, users), self.item_rows(items)
        # The product of the two offsets is taken back out, which is cheaper than slicing.
        offsets = user[:, 0], item[:, 0]
        product = (user * item).sum(dim=1) - offsets[0] * offsets[1]
        return self.rating(product + offsets[0] + offsets[1])

    def penalty(self) -> Tensor:
        tables = ((self.users, self.users_cost), (self.items, self.items_cost))
        return self.spread**2 * torch.stack([(t.square() * cost).sum() for t, cost in tables]).sum()

    @torch.no_grad()
    def solve_user(self, items: Tensor, ratings: Tensor) -> Tensor:
        """The row of a new user, by ridge regression on the items' rows. (n,), (n,) -> (1 + F,)."""
        rows = self.item_rows(items)
        design = nn.functional.pad(rows[:, 1:], (1, 0), value=1)
        targets = (ratings - self.mean) / self.spread - rows[:, 0]
        costs = self.costs(items.new_tensor([len(items)]), rows.size(1) - 1)[0]
        return torch.linalg.solve(design.T @ design + costs.diag(), design.T @ targets)
