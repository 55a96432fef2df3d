"""Answer many requests for a list with few passes through the model."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.sparse import SparseRows
from peerage.model.fitted import Fitted
from peerage.model.frames import LABELS
from peerage.model.lists import ListRequest, Lists, top_lists
from peerage.model.requests import passing_items
from peerage.serve.errors import BadField, blaming
from peerage.serve.people import Somebody, find_items, groups, somebody
from peerage.serve.schemas import Recommend
from peerage.serve.served import Served
from peerage.serve.store import EventStore


class Asked(NamedTuple):
    place: int  # In the batch.
    body: Recommend
    who: Somebody
    excluded: list[int]
    candidates: list[int]


def recommend(served: Served, store: EventStore, bodies: Sequence[Recommend]) -> list[Any]:
    """Each request's answer, or its error. Those with the same options share a pass."""
    answers: list[Any] = [None] * len(bodies)
    alike: dict[Any, list[Asked]] = defaultdict(list)
    for place, body in enumerate(bodies):
        try:
            asked = _read(served.fitted, store, place, body)
        except PeerageError as error:
            answers[place] = error
            continue
        options = (
            body.n,
            body.offset,
            body.diversity,
            body.allow_rated,
            body.order,
            body.predictions,
        )
        alike[*options, json.dumps(body.where), body.candidates is None].append(asked)
    for requests in alike.values():
        try:
            _answer(served, requests, answers)
        except Exception as error:  # It must not fail the requests that have other options.
            for asked in requests:
                answers[asked.place] = error
    return answers


def _read(fitted: Fitted, store: EventStore, place: int, body: Recommend) -> Asked:
    train = fitted.train
    who, candidates = somebody(train, store, body), []
    if body.order == "rating" or body.predictions:
        with blaming("predictions" if body.predictions else "order"):
            fitted.rating_predictor()
    if body.candidates is not None:
        candidates = find_items(train, body.candidates, "candidates")
        if max(candidates, default=-1) < 0:
            raise BadField("candidates", "the model knows none of them")
        who.unknown_items.extend(
            text for text, n in zip(body.candidates, candidates, strict=True) if n < 0
        )
    excluded = find_items(train, body.exclude, "exclude", strict=True) if body.exclude else []
    return Asked(place, body, who, excluded, candidates)


def _answer(served: Served, requests: list[Asked], answers: list[Any]) -> None:
    fitted, body = served.fitted, requests[0].body
    with blaming("where"):
        passing = passing_items(fitted.train, body.where or None, None)
    if not body.predictions and body.order == "joined" and fitted.method.ranks_items:
        fitted = replace(fitted, predictor=None)
    for places, answering, users in groups(fitted, [asked.who for asked in requests]):
        own = [requests[place] for place in places]
        candidates, excluded = (
            _marked(rows, users, fitted.train.n_items)
            for rows in ([each.candidates for each in own], [each.excluded for each in own])
        )
        request = ListRequest(
            users,
            body.n,
            body.order,
            candidates,
            body.allow_rated,
            passing,
            excluded,
            body.offset,
            body.diversity,
            body.predictions,
        )
        for asked, items in zip(own, _rows(served, top_lists(answering, request)), strict=True):
            unknown = {"unknown_items": asked.who.unknown_items} if asked.who.unknown_items else {}
            answers[asked.place] = {"items": items, "model": served.digest, **unknown}


def _marked(rows: list[list[int]], users: Tensor, n_items: int) -> SparseRows | None:
    cells = [(row, item) for row, items in enumerate(rows) for item in items]
    if not cells:
        return None
    owners, items = torch.tensor(cells, device=users.device).T
    return SparseRows.marking(owners, items, len(rows), n_items)


def _rows(served: Served, lists: Lists) -> list[list[dict[str, Any]]]:
    """A frame would take longer to build than the lists did."""
    names, labels, rows = served.names, LABELS.tolist(), []
    for items, scores, sources, *predicted in zip(
        *(part.tolist() for part in lists if part is not None), strict=True
    ):
        row = [
            {**names[item], "score": score, "source": labels[source]}
            for item, score, source in zip(items, scores, sources, strict=True)
            if item >= 0
        ]
        for entry, prediction in zip(row, predicted[0] if predicted else (), strict=False):
            entry["prediction"] = prediction
        rows.append(row)
    return rows
