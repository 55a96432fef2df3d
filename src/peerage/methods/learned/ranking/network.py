"""The network that scores a candidate from its signals, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from peerage.training.network import Network

WIDTH, SECOND_WIDTH = 64, 32
NO_CANDIDATE = -1e4
# Draws the sum of a query's odds toward 1, so that a score is roughly the chance of being next.
TOTAL_WEIGHT = 0.02
# A hit counts with this power of its chance, since one that is far down cannot reach the list.
TOP_FOCUS = 0.3


class RankingNetwork(Network):
    """A linear term beside two hidden layers. It gives each candidate's log-odds."""

    means: Tensor
    deviations: Tensor
    user_bounds: Tensor

    def __init__(self, features: int, user_features: int) -> None:
        super().__init__()
        self.sizes = [features, user_features]
        self.register_buffer("means", torch.zeros(sum(self.sizes)))
        self.register_buffer("deviations", torch.ones(sum(self.sizes)))
        self.register_buffer("user_bounds", torch.zeros(2, user_features))
        self.hidden = nn.Linear(sum(self.sizes), WIDTH)
        self.second = nn.Linear(WIDTH, SECOND_WIDTH)
        self.linear = nn.Linear(sum(self.sizes), 1)
        self.out = nn.Linear(SECOND_WIDTH, 1, bias=False)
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
        self.user_bounds = torch.stack(users.aminmax(dim=0))

    def forward(self, candidates: Tensor, users: Tensor, offsets: Tensor) -> Tensor:
        """(B, F, C), (B, U), (B, C) -> (B, C)."""
        # Standardising the weights costs far less than standardising the inputs.
        weights = torch.cat([self.linear.weight, self.hidden.weight]) / self.deviations
        biases = torch.cat([self.linear.bias, self.hidden.bias]) - weights @ self.means
        of_candidates, of_users = weights.split(self.sizes, dim=1)
        # A profile may be far shorter than any history that the network has seen.
        starts = torch.addmm(biases, users.clamp(*self.user_bounds), of_users.T)[..., None]
        inputs = candidates.float()
        linear = _layer(of_candidates[:1], inputs, starts[:, :1])
        hidden = _layer(of_candidates[1:], inputs, starts[:, 1:])
        hidden = _layer(self.second.weight, silu(hidden), self.second.bias[:, None])
        return _layer(self.out.weight, silu(hidden), linear)[:, 0] + offsets


def _layer(weights: Tensor, inputs: Tensor, added: Tensor) -> Tensor:
    """(O, F), (B, F, C), and what broadcasts to the result -> (B, O, C)."""
    return torch.baddbmm(added, weights.expand(len(inputs), -1, -1), inputs)


def softmax_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Generalised cross-entropy (Zhang and Sabuncu, 2018) over each query's candidates.

    `targets` weighs the hits, and is 0 elsewhere. (B, C) each.
    """
    totals, hits = logits.logsumexp(dim=1, keepdim=True), targets.count_nonzero(dim=1)[:, None]
    losses = -torch.expm1(TOP_FOCUS * (logits - totals + hits.log())) / TOP_FOCUS
    return (targets * losses).sum() / targets.sum() + TOTAL_WEIGHT * totals.square().mean()
