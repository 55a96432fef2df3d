"""Answer for new people from their ratings, with no refit and no change to the model."""

import logging
from dataclasses import replace

import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.methods.bias import Bias
from peerage.model.fitted import Fitted

log = logging.getLogger(__name__)


def with_profiles(fitted: Fitted, profiles: Ratings) -> tuple[Fitted, Tensor]:
    """A model whose last users are the new people, and their indices."""
    train, device = fitted.train, fitted.runtime.device
    items = train.locate(profiles)[1]
    if count := int((items < 0).sum()):
        log.warning("%s of the profile's %s items are unknown, and left out", count, len(items))
    profiles, items = profiles.to(device).select(items >= 0), items[items >= 0]
    added = {
        "users": profiles.users + train.n_users,
        "items": items,
        "values": profiles.values,
        "timestamps": profiles.timestamps,
    }
    if train.timestamps is not None and profiles.timestamps is None:
        added["timestamps"] = train.timestamps.max().expand(len(items))
    tensors = {name: torch.cat([old, added[name]]) for name, old in train.tensors().items()}  # type: ignore[list-item]
    user_ids = train.user_ids.append(profiles.user_ids)
    extended = replace(train, user_ids=user_ids, declared_scale=train.scale, **tensors)  # type: ignore[arg-type]

    users = torch.arange(train.n_users, extended.n_users, device=device)
    method, stand_in = fitted.method, False
    state = method.fold_in(extended, fitted.state, users, fitted.runtime)
    if state is None:
        log.warning("%s cannot take a new profile, so bias answers", type(method).__name__)
        method, stand_in = Bias(), True
        state = method.fold_in(extended, vars(fitted.biases), users, fitted.runtime)
    return Fitted(method, extended, state, fitted.runtime, parent=fitted, stand_in=stand_in), users
