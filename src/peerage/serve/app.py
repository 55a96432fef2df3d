"""The routes, and what each kind of error answers."""

import json
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from peerage.core.errors import PeerageError
from peerage.serve import answers, schemas
from peerage.serve.errors import CannotForget, Overloaded
from peerage.serve.guards import Guards
from peerage.serve.metrics import Timed
from peerage.serve.pages import add_pages
from peerage.serve.service import Service
from peerage.serve.store import StoreUnavailable

REFUSALS = {
    400: "The body cannot be read.",
    401: "The key is missing or wrong.",
    403: "The host is not a loopback name.",
    409: "The model cannot forget without a refit.",
    413: "The body is too large.",
    415: "The body is not JSON.",
    422: "A field is wrong.",
    503: "The server is overloaded, or cannot reach its event store.",
}


def create_app(service: Service, key: str | None) -> FastAPI:
    @asynccontextmanager
    async def watching(app: FastAPI) -> AsyncIterator[None]:
        stopped = threading.Event()
        watcher = threading.Thread(target=service.folder.watch, args=[stopped], daemon=True)
        watcher.start()
        yield
        stopped.set()
        watcher.join()

    app = FastAPI(
        title="peerage",
        version=version("peerage"),
        lifespan=watching,
        # FastAPI's own pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        responses={
            status: {"model": schemas.Problem, "description": text}
            for status, text in REFUSALS.items()
        },
        exception_handlers=dict.fromkeys(
            [PeerageError, RequestValidationError, HTTPException], _refuse
        ),
    )
    _add_routes(app, service)
    add_pages(app)
    app.add_middleware(Guards, key=key)
    app.add_middleware(
        Timed, metrics=service.metrics, paths={getattr(route, "path", "") for route in app.routes}
    )
    return app


def _add_routes(app: FastAPI, service: Service) -> None:
    @app.post("/recommend", response_model=schemas.ItemList)
    async def recommend(body: schemas.Recommend) -> Response:
        """The best items for a user, a history, or both. An unknown user gets a marked fallback."""
        return _json(await service.recommend(body))

    @app.post("/events")
    async def events(body: schemas.Events) -> Response:
        """Store events, and count the new ones. Their users' next answers reflect them."""
        return _json(await service.add_events(body))

    @app.post("/similar")
    async def similar(body: schemas.Similar) -> Response:
        """The items most like an item, or the users most like a user."""
        return _json(await service.answer(answers.similar, body))

    @app.post("/predict")
    async def predict(body: schemas.Predict) -> Response:
        """A predicted rating for each pair, in order."""
        return _json(await service.answer(answers.predict, body))

    @app.post("/explain")
    async def explain(body: schemas.Explain) -> Response:
        """The person's own items that did most for an item, and then the rest by kind."""
        return _json(await service.answer(answers.explain, body))

    @app.post("/search")
    async def search(body: schemas.Search) -> Response:
        """Find items by their titles, the most popular first."""
        return _json(await service.answer(answers.search, body))

    @app.post("/forget")
    async def forget(body: schemas.Forget) -> Response:
        """Remove users from the event store and from the saved model."""
        return _json(await service.forget(body))

    @app.get("/model")
    async def model() -> Response:
        """The method, its data and scale, and the values that lists can be filtered by."""
        return _json(await service.answer(answers.describe, None))

    @app.get("/health")
    async def health() -> Response:
        """Answers once a model is ready, and says if a newer one was refused."""
        folder = service.folder
        return _json(
            {"status": "ready", "model": folder.current.digest, "new_model_refused": folder.refused}
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """This worker's figures, for Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, Overloaded | StoreUnavailable):
        return _json({"error": str(error)}, 503, {"Retry-After": "1"})
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        # pydantic adds the name of a union's member, which means nothing to the sender.
        path = [str(part) for part in problem["loc"][1:] if "[" not in str(part)]
        field = "body" if problem["type"] == "json_invalid" else ".".join(path) or "body"
        return _json(
            {"error": f"{field}: {problem['msg'].removeprefix('Value error, ')}", "field": field},
            422,
        )
    status = 409 if isinstance(error, CannotForget) else 422
    return _json({"error": str(error), "field": getattr(error, "field", None)}, status)


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """An id such as a UUID is written as text."""
    text = json.dumps(content, default=str, allow_nan=False, separators=(",", ":"))
    return Response(
        text, status, {"X-Content-Type-Options": "nosniff", **(headers or {})}, "application/json"
    )
