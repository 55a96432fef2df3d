"""Turn people's own events into queries against a fitted model."""

import logging

import numpy as np
import torch
from torch import Tensor

from peerage.core.sparse import SparseRows
from peerage.data.histories import Histories
from peerage.data.queries import Attributes, Queries
from peerage.data.ratings import Ratings
from peerage.model.fitted import Fitted

log = logging.getLogger(__name__)


def for_profiles(
    fitted: Fitted, profiles: Ratings, users: Tensor, items: Tensor, attributes: Attributes
) -> Fitted:
    """The model, answering for the people of `profiles`.

    `users` (Q,) has the known user whose history each profile adds to, or -1. `items` has the
    model's index of each of the profiles' items, or -1.
    """
    train, own = fitted.train, profiles.to(fitted.runtime.device).histories
    events = own.events
    columns = items[events.columns]
    if count := int((columns < 0).sum()):
        log.warning("%s of the profile's %s items are unknown, and left out", count, len(columns))
    times = torch.full_like(columns, train.latest_time, dtype=torch.float64)
    if own.times is not None:
        times = times + 1 + own.times if train.order_only else own.times
    values = torch.full_like(events.values, torch.nan) if train.is_implicit else events.values
    events = SparseRows(events.rows, columns, values, len(users), train.n_items)
    added = Histories(events, times, own.weights).select((columns >= 0).nonzero().squeeze(1))
    return with_added_events(fitted, users, added, attributes)


def with_added_events(
    fitted: Fitted, users: Tensor, added: Histories | None, attributes: Attributes
) -> Fitted:
    """The model, answering for Q known users, or -1, who each have a row of further events.

    Any of `attributes` that is given takes the place of the user's own.
    """
    known = fitted.queries.take(users)
    events = known.events if added is None else known.events.joined(added)
    given = {
        name: np.where(cells != "", cells, known.attributes[name])
        for name, cells in attributes.items()
    }
    queries = Queries.of(events, known.users, fitted.train, {**known.attributes, **given})
    withheld = None if fitted.withheld is None else fitted.withheld.take(users)
    return fitted.for_queries(queries, withheld)
