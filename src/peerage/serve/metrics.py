"""Prometheus metrics of one worker."""

import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "peerage_request_seconds", "Time to answer", ["path", "status"], registry=registry
        )
        self.batches = Histogram(
            "peerage_batch_size",
            "Lists made together",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )
        self.events = Counter("peerage_events", "New events stored", registry=registry)


class Timed:
    """Only known paths become labels, or each stray request would take memory for good."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> None:
        self._app, self._seconds, self._paths = app, metrics.seconds, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"] if scope["path"] in self._paths else "other"
                self._seconds.labels(path, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed)
