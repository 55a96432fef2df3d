"""The network that learns whom to listen to, and how far to correct the factors' rating."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from peerage.learned.evidence import SUMMARY_FEATURES
from peerage.learned.panels import MOMENT_FEATURES, NEIGHBOR_FEATURES
from peerage.training.network import Network

FEATURES = {"users": NEIGHBOR_FEATURES, "items": NEIGHBOR_FEATURES, "moments": MOMENT_FEATURES}
VOTER_WIDTH, HEAD_WIDTH = 16, 48
SIGNALS = 2
# How much learning the error's size counts, next to learning the rating.
SIZE_WEIGHT = 0.2


class Voter(nn.Module):
    """Gives each seat a positive weight for each signal. A vote is sum(w s) / (sum(w) + 1)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(features, VOTER_WIDTH), nn.Linear(VOTER_WIDTH, SIGNALS)
        nn.init.constant_(self.out.bias, -2.5)

    def weights(self, features: Tensor, signals: Tensor) -> Tensor:
        """(B, K, D), (B, K, 1 + SIGNALS) -> (SIGNALS, B, K)."""
        # With seats along the last axis, these narrow products run several times faster.
        seats = features.flatten(0, 1).T
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, seats).relu_()
        scores = torch.addmm(self.out.bias[:, None], self.out.weight, hidden)
        return scores.clamp(-15, 5).exp().view(SIGNALS, *features.shape[:2]) * signals[..., 0]

    def forward(self, features: Tensor, signals: Tensor) -> Tensor:
        """The votes, then the logs of their total weights. -> (B, 2 SIGNALS)."""
        weights = self.weights(features, signals)
        totals = weights.sum(dim=2) + 1
        votes = (weights * signals[..., 1:].permute(2, 0, 1)).sum(dim=2) / totals
        return torch.cat([votes, totals.log()]).T


class Listener(Network):
    """Untrained, it returns the rating that it is given. `spread` is the ratings' deviation."""

    share: Tensor

    def __init__(self, panels: Iterable[str], spread: float) -> None:
        super().__init__()
        self.spread, self.first_size = spread, 0.6 * spread
        self.voters = nn.ModuleList(Voter(FEATURES[name]) for name in panels)
        width = SUMMARY_FEATURES + 2 * SIGNALS * len(self.voters)
        self.register_buffer("share", torch.ones(()))  # of its correction that is applied
        self.direct = nn.Parameter(torch.zeros(width))
        last = nn.Linear(HEAD_WIDTH, 2)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.head = nn.Sequential(nn.Linear(width, HEAD_WIDTH), nn.SiLU(), last)

    def forward(self, start: Tensor, summary: Tensor, *ballots: Tensor) -> Tensor:
        """Each panel gives its features, then its signals."""
        panels = zip(self.voters, ballots[::2], ballots[1::2], strict=True)
        return self.conclude(start, summary, [voter(*ballot) for voter, *ballot in panels])

    def conclude(self, start: Tensor, summary: Tensor, votes: Sequence[Tensor]) -> Tensor:
        """The rating, and the expected size of its error. (B,), (B, S), votes -> (B, 2)."""
        known = torch.cat([summary, *votes], dim=1)
        correction, log_size = self.head(known).T
        rating = start + self.share * self.spread * (known @ self.direct + correction)
        return torch.stack([rating, self.first_size * log_size.clamp(-5, 3).exp()], dim=1)

    def gains(self, panel: int) -> Tensor:
        """What each of a panel's votes is multiplied by, outside the head. (SIGNALS,)."""
        first = SUMMARY_FEATURES + 2 * SIGNALS * panel
        return self.share * self.spread * self.direct[first : first + SIGNALS]


def listener_loss(power: int, spread: float) -> Callable[[Tensor, Tensor], Tensor]:
    """Squared or absolute error in standard units, plus a Laplace likelihood for its size."""

    def loss(outputs: Tensor, ratings: Tensor) -> Tensor:
        errors, sizes = (outputs[:, 0] - ratings).abs() / spread, outputs[:, 1] / spread
        return (errors**power + SIZE_WEIGHT * (errors.detach() / sizes + sizes.log())).mean()

    return loss
