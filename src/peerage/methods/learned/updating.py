"""Bring the rating predictor up to date with new events, with no refit."""

import torch

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.updates import Change
from peerage.methods.bias import Bias
from peerage.methods.learned import covariance
from peerage.methods.learned.cold_items import cold_rows, item_content, with_items
from peerage.methods.learned.latent import Latent
from peerage.methods.learned.online import changed_histories, with_more_items, with_new_ratings
from peerage.methods.learned.predictor import described_users
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.state import ColdState, LearnedState


def update_predictor(
    settings: LearnedSettings, state: LearnedState, change: Change, runtime: Runtime
) -> LearnedState:
    """The offsets and factors take in the change. The network and the intervals are kept."""
    train, old = change.after, state["modelled_items"]
    items = torch.cat([old, train.counts[1].nonzero().squeeze(1)]).unique()
    modelled, latent = with_items(train, items), Latent(**state["latent"])
    cold = ColdState(
        cold_items=change.by_item(state["cold_items"]),
        cold_rows=change.by_item(state["cold_rows"]),
    )
    usual = latent.items.mean(dim=0)
    priors = torch.where(cold["cold_items"][items, None], cold["cold_rows"][items], usual)
    latent = with_more_items(latent, old, items, priors)
    # The factors are in units around the fitted mean.
    bias = Bias().fit_offsets(modelled, state["bias"]["mean"])
    matrix = modelled.by_user.with_values((modelled.values - bias["mean"]) / state["std"])
    users = change.by_user(latent.users)
    variances = change.by_user(latent.user_variances, latent.user_variances.amax(dim=0))
    if change.changed.any():
        raters, histories, is_new = changed_histories(matrix, change.changed)
        attributes = described_users(state, Queries.of_all_users(train).take(raters))[0]
        latent = with_new_ratings(latent, histories, is_new, attributes)
        users[raters], variances[raters] = latent.users, latent.user_variances
    latent = latent._replace(users=users, user_variances=variances)
    cold["cold_items"] &= train.counts[1] == 0
    if train.item_table is not change.before.item_table:
        content_of = item_content(settings, train, items, runtime.device)
        cold = cold_rows(train, items, latent.items, content_of, runtime)
    gaussian = state["gaussian"]
    if gaussian is not None and len(items) > len(old):
        gaussian = covariance.fit_gaussian(matrix) if len(items) <= covariance.MOST_ITEMS else None
    return {
        **state,
        **cold,
        "modelled_items": items,
        "bias": bias,
        "latent": latent._asdict(),
        "gaussian": gaussian,
    }
