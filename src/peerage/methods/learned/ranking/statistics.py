"""What the events say of each item alone: its popularity, its users, its ratings and its time."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn.functional import embedding

from peerage.core.sparse import add_at
from peerage.data.ratings import Ratings
from peerage.methods.learned.ranking.sampling import SAMPLED_EVENTS
from peerage.methods.learned.ranking.signals import Signal

# Time is cut into periods that have equally many events. A count spreads over the near ones.
PERIODS, HALF_LIVES = 96, (1, 4, 16)


class Trend:
    """Each item's popularity in each period."""

    def __init__(self, train: Ratings, times: Tensor) -> None:
        device, items = times.device, train.histories.events.columns
        periods = torch.arange(PERIODS, device=device)
        sample = times[:: 1 + len(times) // SAMPLED_EVENTS].sort().values
        self._edges = sample[periods[1:] * len(sample) // PERIODS]
        cells = items * PERIODS + self.periods(times)
        counts = cells.bincount(minlength=train.n_items * PERIODS).view(-1, PERIODS).float()
        distances = (periods[:, None] - periods).abs()
        smoothed = [counts @ 0.5 ** (distances / half_life) for half_life in HALF_LIVES]
        self.popularity = torch.stack(smoothed, dim=2).add_(0.1).log_()  # (I, PERIODS, 3)
        self.first_periods = ((counts > 0).cumsum(1) == 0).sum(dim=1) / PERIODS  # (I,)

    def at(self, items: Tensor, periods: Tensor) -> Tensor:
        """(B, C), (B,) -> (B, C, 3)."""
        return embedding(periods[:, None].add(items, alpha=PERIODS), self.popularity.flatten(0, 1))

    def periods(self, times: Tensor) -> Tensor:
        return torch.bucketize(times, self._edges)


def item_statistics(
    train: Ratings, signals: Collection[Signal], trend: Trend | None
) -> dict[str, Tensor]:
    """(I,) each."""
    own, (users, items) = train.histories, train.activity
    columns = [torch.ones_like(own.events.values), own.events.per_entry(users).float().log()]
    columns += [0.7 ** own.steps.float() if "recency" in signals else columns[0]]
    columns += [(own.events.values >= train.relevant).float()]
    events, activity, near_end, liked = (
        add_at(train.n_items, own.events.columns, each) for each in columns
    )
    found = {
        "popularity": items.float().log1p(),
        "activity of its users": activity / events.clamp_min(1),
    }
    if "repeats" in signals:
        found["repeat rate"] = ((events + 1) / (items + 1)).log()
    if "recency" in signals:
        found["share near the end of histories"] = (near_end + 0.5) / (events + 2)
    if "rating" in signals:
        found["share liked"] = (liked + 1.5) / (train.counts[1] + 3)
    if trend is not None:
        lately = trend.popularity[:, -1].T
        found |= {f"popularity lately, {number}": each for number, each in enumerate(lately)}
        found["first period"] = trend.first_periods
    return found
