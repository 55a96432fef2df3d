"""The predicted rating as a signal. It comes from the predictor's latent factors."""

from dataclasses import replace
from typing import TypedDict

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.bias import fit_biases
from peerage.methods.learned.latent import Latent, affordable_factors, factor_rating, fit_latent
from peerage.methods.learned.online import changed_histories, with_more_items, with_new_ratings
from peerage.methods.learned.posterior import Moments
from peerage.methods.learned.ranking.sampling import some_users
from peerage.methods.learned.standardized import Standardized

FACTORS, SWEEPS = 16, 5


class RatingState(TypedDict):
    items: Tensor  # (M,) sorted: those that have ratings, for which alone `latent` has rows
    latent: dict[str, Tensor]  # The fields of `Latent`, with no training user.
    mean: Tensor
    std: Tensor


def fit_rating(train: Ratings, runtime: Runtime) -> RatingState:
    known = Standardized.of(train, fit_biases(train, runtime))
    items, places = (train.counts[1] > 0).nonzero().squeeze(1), (train.counts[1] > 0).cumsum(0) - 1
    # Only the items' rows are kept, and a sample of the users tells enough of those.
    matrix, residuals = some_users(known.matrix), some_users(known.residuals).values
    matrix = replace(matrix, columns=places[matrix.columns], n_columns=len(items))
    matrix = matrix.take(matrix.counts.nonzero().squeeze(1))
    factors = affordable_factors(len(residuals), matrix.n_rows + len(items), FACTORS)
    offsets, no_content = (
        known.biases.item[items] / known.std,
        matrix.values.new_zeros(len(items), 0),
    )
    latent = fit_latent(matrix, residuals, offsets, no_content, factors, SWEEPS)
    return {
        "items": items,
        "latent": _items_alone(latent),
        "mean": known.biases.mean,
        "std": known.std,
    }


def update_rating(state: RatingState, change: Change) -> RatingState:
    if not change.changed.any():
        return state
    train = change.after
    items = torch.cat([state["items"], train.items[change.changed]]).unique()
    _, own, is_new = changed_histories(train.by_user, change.changed)
    values, places = (
        (own.values - state["mean"]) / state["std"],
        torch.searchsorted(items, own.columns),
    )
    own = replace(own, columns=places, values=values, n_columns=len(items))
    latent = with_new_ratings(
        with_more_items(Latent(**state["latent"]), state["items"], items), own, is_new
    )
    return {**state, "items": items, "latent": _items_alone(latent)}


def _items_alone(latent: Latent) -> dict[str, Tensor]:
    return latent._replace(
        users=latent.users[:0].clone(), user_variances=latent.users[:0].clone()
    )._asdict()


class RatingSignal:
    def __init__(self, state: RatingState, n_items: int) -> None:
        self._state, self._latent, items = state, Latent(**state["latent"]), state["items"]
        self._places = torch.zeros_like(items[:1]).repeat(n_items)
        self._places[items] = torch.arange(len(items), device=items.device)
        self.rows = self._latent.items.new_zeros(n_items, self._latent.items.size(1))
        self.rows[items] = self._latent.items
        self._moments = Moments.of(self._latent.items, self._latent.item_covariances)

    def users(self, history: SparseRows) -> Tensor:
        """Each query's row, from its ratings of items that have training ratings. -> (B, K)."""
        state = self._state
        if len(history.values) == 0:
            return self.rows.new_zeros(history.n_rows, self.rows.size(1))
        values = (history.values - state["mean"]) / state["std"]
        own = replace(
            history,
            columns=self._places[history.columns],
            values=values,
            n_columns=len(state["items"]),
        )
        return self._latent.solve_users(own, None, self._moments)[0] * (history.counts[:, None] > 0)

    def predictions(self, users: Tensor, items: Tensor) -> Tensor:
        """In standard units. (B, K), (B, C) -> (B, C)."""
        return factor_rating(users[:, None], torch.nn.functional.embedding(items, self.rows))
