"""Turn people's own ratings into queries against a fitted model."""

import logging

import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.ratings import Ratings
from peerage.model.fitted import Fitted

log = logging.getLogger(__name__)


def for_profiles(fitted: Fitted, profiles: Ratings, users: Tensor) -> Fitted:
    """The model, answering for the people of `profiles`.

    `users` (Q,) has the known user whose history each profile adds to, or -1.
    """
    train, device = fitted.train, fitted.runtime.device
    items = torch.from_numpy(train.item_index.find(profiles.item_ids))[profiles.items.cpu()]
    rows, items, values = (part.to(device) for part in (profiles.users, items, profiles.values))
    if count := int((items < 0).sum()):
        log.warning("%s of the profile's %s items are unknown, and left out", count, len(items))
    if profiles.timestamps is None:
        times = torch.full_like(rows, train.latest_time, dtype=torch.float64)
    else:
        times = profiles.timestamps.to(device)
    # An item with no training rating says nothing of a taste, but it still stays off the list.
    usable = ((items >= 0) & (train.counts[1][items] > 0)).nonzero().squeeze(1)
    queries = fitted.queries.take(users).adding(*(t[usable] for t in (rows, items, values, times)))
    if fitted.withheld is not None:
        earlier = fitted.withheld.take(users)
        rows, items = torch.cat([earlier.rows, rows]), torch.cat([earlier.columns, items])
    elif len(usable) == len(rows):
        return fitted.for_queries(queries, None)
    return fitted.for_queries(queries, SparseRows.marking(rows, items, len(users), train.n_items))
