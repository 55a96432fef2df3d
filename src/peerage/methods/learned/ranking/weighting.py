"""The weightings of a history's items: all alike, the liked ones, the latest, the most bought."""

from collections.abc import Collection
from typing import NamedTuple, Self

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.histories import Histories
from peerage.data.ratings import Ratings
from peerage.data.times import DAY
from peerage.methods.learned.ranking.signals import Signal

# What an event keeps of its weight with each later basket.
DECAYS = {"last": 0.0, "fast": 0.6, "slow": 0.92}
HALF_LIVES_DAYS = {"weeks": 14, "months": 60}


class WeightedHistories(NamedTuple):
    """B histories without their disliked items, which may only push other items down."""

    kept: Histories
    weights: dict[str, Tensor]  # By weighting, (P,) for the pairs of `kept`.
    disliked: SparseRows  # B x I
    latest: Tensor | None  # (B,), the time of each one's last event

    @classmethod
    def of(cls, events: Histories, train: Ratings, signals: Collection[Signal]) -> Self:
        is_disliked = events.pairs.values <= train.disliked
        kept, disliked = events, events.pairs.where(is_disliked).pattern()
        if len(disliked.rows):
            kept = events.select((~events.by_event(is_disliked)).nonzero().squeeze(1))
        pairs, latest = kept.pairs, None
        weights = {"all": kept.pattern.values}
        if "rating" in signals:
            middle = (train.relevant + max(train.disliked, train.scale[0])) / 2
            width = (train.scale[1] - train.scale[0]) or 1
            rated = pairs.with_values((pairs.values.nan_to_num(middle) - middle) / width)
            weights |= {"liked": (~(pairs.values < train.relevant)).float()}
            weights |= {"residual": rated.centered().values}
        if "recency" in signals:
            steps = kept.steps.float()
            weights |= {name: kept.by_pair(decay**steps) for name, decay in DECAYS.items()}
        if "weights" in signals:
            weights["amount"] = kept.amounts.log1p()
        if "repeats" in signals:
            weights["count"] = kept.repeats.float()
            # The share of the baskets that hold the item, since its first one.
            earliest = torch.segment_reduce(
                kept.steps.float(), "max", lengths=kept.repeats.contiguous(), unsafe=True
            )
            weights["frequency"] = weights["count"] / (1 + earliest)
        if "trend" in signals and kept.times is not None:
            latest = kept.times.new_full([pairs.n_rows], -torch.inf)
            latest.scatter_reduce_(0, kept.events.rows, kept.times, "amax")
            days = ((kept.events.per_entry(latest) - kept.times) / DAY).float()
            for name, half_life in HALF_LIVES_DAYS.items() if "repeats" in signals else ():
                weights[name] = kept.by_pair(0.5 ** (days / half_life))
        return cls(kept, weights, disliked, latest)

    @property
    def pairs(self) -> SparseRows:
        return self.kept.pairs

    def weighted(self, weighting: str, by_item: Tensor | None = None) -> SparseRows:
        """The pairs under a weighting, perhaps times a weight for each item (I,)."""
        values = self.weights[weighting]
        return self.pairs.with_values(
            values if by_item is None else values * by_item[self.pairs.columns]
        )

    def shares(self, weighting: str) -> Tensor:
        """Each pair's share of its history's weight. (P,)."""
        own = self.weighted(weighting)
        return own.values / own.per_entry(own.sums).clamp_min(1e-20)
