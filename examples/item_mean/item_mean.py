"""A method of one's own: each item's mean rating, pulled toward the overall mean."""

from dataclasses import dataclass

import torch

from peerage.methods.base import Method, Prediction


@dataclass
class Lookup:
    by_item: torch.Tensor

    def predict(self, users, items):
        return Prediction(self.by_item[items], answered=torch.ones_like(items, dtype=torch.bool))


class ItemMean(Method):
    damping: float = 5.0

    def fit(self, train, runtime):
        totals = train.items.bincount(train.values, minlength=train.n_items)
        totals += self.damping * train.values.mean()
        return {"by_item": totals / (train.counts[1] + self.damping)}

    def predictor(self, train, state, runtime):
        return Lookup(state["by_item"])
