"""The network that scores a candidate from its signals, and its loss."""

import torch
from torch import Tensor, nn

from peerage.training.network import Network

WIDTH = 64
NO_CANDIDATE = -1e4
# Draws the sum of a query's scores toward 1, so that a score is roughly the chance of being next.
TOTAL_WEIGHT = 0.05


class RankingNetwork(Network):
    """A linear term beside one hidden layer. It gives the logarithm of each candidate's score."""

    means: Tensor
    deviations: Tensor

    def __init__(self, features: int, user_features: int) -> None:
        super().__init__()
        self.sizes = [features, user_features]
        self.register_buffer("means", torch.zeros(sum(self.sizes)))
        self.register_buffer("deviations", torch.ones(sum(self.sizes)))
        self.hidden = nn.Linear(sum(self.sizes), WIDTH)
        self.linear = nn.Linear(sum(self.sizes), 1)
        self.out = nn.Linear(WIDTH, 1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.constant_(self.linear.bias, -5)

    def standardize_like(self, candidates: Tensor, users: Tensor) -> None:
        """(N, F, C), (N, U)."""
        parts = (
            torch.std_mean(candidates.float(), dim=(0, 2), correction=0),
            torch.std_mean(users, dim=0, correction=0),
        )
        deviations, means = map(torch.cat, zip(*parts, strict=True))
        self.means, self.deviations = means, torch.where(deviations > 1e-4, deviations, torch.inf)

    def forward(self, candidates: Tensor, users: Tensor, offsets: Tensor) -> Tensor:
        """(B, F, C), (B, U), (B, C) -> (B, C)."""
        # Standardising the weights costs far less than standardising the inputs.
        weights = torch.cat([self.linear.weight, self.hidden.weight]) / self.deviations
        biases = torch.cat([self.linear.bias, self.hidden.bias]) - weights @ self.means
        of_candidates, of_users = weights.split(self.sizes, dim=1)
        starts = torch.addmm(biases, users, of_users.T)[..., None]
        layer = torch.baddbmm(starts, of_candidates.expand(len(users), -1, -1), candidates.float())
        linear, hidden = layer.split([1, WIDTH], dim=1)
        out = self.out.weight.expand(len(users), -1, -1)
        return torch.baddbmm(linear, out, nn.functional.silu(hidden))[:, 0] + offsets


def softmax_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy over each query's candidates. `targets` weighs the hits. (B, C) each."""
    totals = logits.logsumexp(dim=1, keepdim=True)
    entropy = (targets * (totals - logits)).sum() / targets.sum()
    return entropy + TOTAL_WEIGHT * totals.square().mean()
