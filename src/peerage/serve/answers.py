"""The answers that are not lists for a user. Each takes one request."""

from typing import Any

import pandas as pd
import torch

from peerage.model import frames
from peerage.model.explanations import brief_parts, prediction_parts
from peerage.model.requests import passing_items
from peerage.serve.errors import BadField, blaming
from peerage.serve.people import find_items, groups, somebody
from peerage.serve.schemas import Explain, Person, Predict, Search, Similar
from peerage.serve.served import Served
from peerage.serve.store import EventStore

Answer = dict[str, Any]


def similar(served: Served, store: EventStore, body: Similar) -> Answer:
    model, train = served.model, served.fitted.train
    if (body.item is None) == (body.user is None):
        raise BadField("item", "give an item or a user, and not both")
    if body.user is not None:
        if body.exclude or body.where or body.diversity:
            raise BadField("user", "exclude, where and diversity are for similar items")
        with blaming("user"):
            found = model.similar_users([body.user], body.n, offset=body.offset).drop(
                columns="user"
            )
        return {"users": _records(found.rename(columns={"similar": "user"}))}
    find_items(train, body.exclude or (), "exclude", strict=True)
    with blaming("where"):
        passing_items(train, body.where or None, None)
    with blaming("item"):
        found = model.similar_items(
            [body.item],
            body.n,
            exclude=body.exclude or None,
            where=body.where or None,
            offset=body.offset,
            diversity=body.diversity,
        )
    return {"items": _records(found.drop(columns="item").rename(columns={"similar": "item"}))}


def predict(served: Served, store: EventStore, body: Predict) -> Answer:
    fitted, pairs, train = served.fitted, body.pairs, served.fitted.train
    with blaming("pairs"):
        fitted.rating_predictor()
    codes, texts = pd.factorize(pd.Series([pair.user for pair in pairs], dtype=object))
    people = [
        somebody(train, store, Person(user=text, history=None, attributes=None)) for text in texts
    ]
    labels = train.user_index.labels_of(list(texts), train.user_index.find(texts))[codes]
    named = [pair.item for pair in pairs]
    items = train.item_index.find(named)
    item_labels, parts = train.item_index.labels_of(named, items), []
    seconds = [pair.timestamp.timestamp() if pair.timestamp else torch.nan for pair in pairs]
    for places, answering, users in groups(fitted, people):
        rows = pd.Index(places).get_indexer(codes)
        own = (rows >= 0).nonzero()[0]
        times = users.new_tensor(seconds, dtype=torch.float64)[own.tolist()]
        found = answering.predict(
            users[rows[own].tolist()],
            users.new_tensor(items[own]),
            times if fitted.uses_times else None,
        )
        parts.append(frames.prediction_frame(labels[own], item_labels[own], found, pd.Index(own)))
    return {"predictions": _records(pd.concat(parts).sort_index())}


def explain(served: Served, store: EventStore, body: Explain) -> Answer:
    train = served.fitted.train
    ((_, fitted, user),) = groups(served.fitted, [somebody(train, store, body)])
    item = user.new_tensor(find_items(train, [body.item], "item", strict=True))
    with blaming("full" if body.full else "item"):
        parts = (prediction_parts if body.full else brief_parts)(fitted, user, item)
    return {"parts": _records(frames.parts_frame(train, parts))}


def search(served: Served, store: EventStore, body: Search) -> Answer:
    found = served.fitted.train.catalog.search(body.text, body.n)
    return {"items": [served.names[item] for item in found]}


def describe(served: Served, store: EventStore, body: None) -> Answer:
    fitted, train = served.fitted, served.fitted.train
    return {
        "method": fitted.method.title,
        "data": train.summary(),
        "scale": None if train.is_implicit else train.scale,
        "predicts": fitted.predictor is not None,
        "events_since_fit": fitted.added,
        "filters": train.catalog.common_values(),
    }


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN."""
    rows = frame.astype(object).to_dict("records")
    return [
        {name: None if value != value else value for name, value in row.items()} for row in rows
    ]
