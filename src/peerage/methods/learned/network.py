"""The network that weighs each neighbour, and corrects the factors' rating from their votes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from peerage.methods.learned.features import SUMMARY_FEATURES, PairFeatures
from peerage.training.network import Network

ATTENTION_WIDTH, HEAD_WIDTH = 16, 48
SIGNALS = 2
# How much learning the error's size counts, next to learning the rating.
SIZE_WEIGHT = 0.2


class NeighborAttention(nn.Module):
    """Gives each slot a positive weight for each signal. A vote is sum(w s) / (sum(w) + 1)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, ATTENTION_WIDTH)
        self.out = nn.Linear(ATTENTION_WIDTH, SIGNALS)
        nn.init.constant_(self.out.bias, -2.5)

    def weights(self, features: Tensor, signals: Tensor) -> Tensor:
        """(B, K, D), (B, K, 1 + SIGNALS) -> (SIGNALS, B, K)."""
        # With slots along the last axis, these narrow products run several times faster.
        slots = features.flatten(0, 1).T
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, slots).relu_()
        scores = torch.addmm(self.out.bias[:, None], self.out.weight, hidden)
        return scores.clamp(-15, 5).exp().view(SIGNALS, *features.shape[:2]) * signals[..., 0]

    def forward(self, features: Tensor, signals: Tensor) -> Tensor:
        """The votes, then the logs of their total weights. -> (B, 2 SIGNALS)."""
        weights = self.weights(features, signals)
        totals = weights.sum(dim=2) + 1
        votes = (weights * signals[..., 1:].permute(2, 0, 1)).sum(dim=2) / totals
        return torch.cat([votes, totals.log()]).T


class ResidualNetwork(Network):
    """Untrained, it returns the rating that it is given. `std` is the ratings' deviation.

    Its correction is a linear term plus a perceptron, both of the pair's summary and the votes.
    """

    share: Tensor

    def __init__(self, features_by_source: Iterable[int], std: float) -> None:
        super().__init__()
        self.std, self.first_size = std, 0.6 * std
        self.attention = nn.ModuleList(map(NeighborAttention, features_by_source))
        width = SUMMARY_FEATURES + 2 * SIGNALS * len(self.attention)
        self.register_buffer("share", torch.ones(()))  # of its correction that is applied
        self.linear = nn.Parameter(torch.zeros(width))
        last = nn.Linear(HEAD_WIDTH, 2)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.perceptron = nn.Sequential(nn.Linear(width, HEAD_WIDTH), nn.SiLU(), last)

    @classmethod
    def of(cls, features: PairFeatures) -> Self:
        return cls([source.n_features for source in features.sources], features.known.std.item())

    def forward(self, start: Tensor, summary: Tensor, *neighbors: Tensor) -> Tensor:
        """Each source of neighbours gives its features, and then its signals."""
        sources = zip(self.attention, neighbors[::2], neighbors[1::2], strict=True)
        return self.head(start, summary, [attend(*inputs) for attend, *inputs in sources])

    def head(self, start: Tensor, summary: Tensor, votes: Sequence[Tensor]) -> Tensor:
        """The rating, and the expected size of its error. (B,), (B, S), votes -> (B, 2)."""
        inputs = torch.cat([summary, *votes], dim=1)
        correction, log_size = self.perceptron(inputs).T
        rating = start + self.share * self.std * (inputs @ self.linear + correction)
        return torch.stack([rating, self.first_size * log_size.clamp(-5, 3).exp()], dim=1)

    def vote_coefficients(self, source: int) -> Tensor:
        """What the linear term multiplies each of a source's votes by. (SIGNALS,)."""
        first = SUMMARY_FEATURES + 2 * SIGNALS * source
        return self.share * self.std * self.linear[first : first + SIGNALS]


def residual_loss(power: int, std: float) -> Callable[[Tensor, Tensor], Tensor]:
    """Squared or absolute error in standard units, plus a Laplace likelihood for its size."""

    def loss(outputs: Tensor, ratings: Tensor) -> Tensor:
        errors, sizes = (outputs[:, 0] - ratings).abs() / std, outputs[:, 1] / std
        return (errors**power + SIZE_WEIGHT * (errors.detach() / sizes + sizes.log())).mean()

    return loss
