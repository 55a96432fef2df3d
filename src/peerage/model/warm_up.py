"""Build what a model makes on first use, so that its first list is as quick as the rest."""

import torch

from peerage.model.fitted import Fitted
from peerage.model.lists import ListRequest, top_lists


def warm_up(fitted: Fitted, *, lists: bool = True) -> None:
    """Score one item for one known user, and for that user's history as a query."""
    train = fitted.train
    for index in (train.user_index, train.item_index):
        index.labels[index.find(index.texts[:1])]
    user, item = train.histories.events.rows[:1], train.histories.events.columns[:1]
    offered = torch.zeros_like(fitted.rated_items).index_fill_(0, item, True)
    as_query = fitted.for_queries(fitted.queries.take(user), None)
    for model, users in ((fitted, user), (as_query, torch.zeros_like(user))):
        if lists:
            top_lists(model, ListRequest(users, 1, candidates=offered, allow_rated=True))
        else:
            model.predict(users, item)
