"""What each request does, apart from HTTP: which queue it joins, and what is then called."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from peerage.core.errors import PeerageError
from peerage.serve import lists
from peerage.serve.answers import Answer
from peerage.serve.batching import Batcher
from peerage.serve.errors import CannotForget
from peerage.serve.metrics import Metrics
from peerage.serve.people import require_on_scale
from peerage.serve.schemas import Events, Forget, Recommend
from peerage.serve.served import ModelFolder, Served
from peerage.serve.store import EventStore, StoredEvent

BATCH = 64


class Service:
    """Lists, events, forgetting and the rest each have a thread, so that none holds up another."""

    def __init__(self, folder: ModelFolder, store: EventStore, queue: int) -> None:
        self.folder, self.metrics, self._store, self._arrival = folder, Metrics(), store, 0
        self.recommend = Batcher(self._recommend, BATCH, queue)
        self._write = Batcher(store.add, BATCH, queue)
        self._others, self._forgetting = (Batcher(_call, 1, queue) for _ in range(2))

    async def answer(self, work: Callable[[Served, EventStore, Any], Answer], body: Any) -> Answer:
        def job() -> Answer:
            served = self.folder.current
            return work(served, self._store, body) | {"model": served.digest}

        return await self._others(job)

    async def add_events(self, body: Events) -> Answer:
        train = self.folder.current.fitted.train
        require_on_scale(train, body.events, "events")
        # No two requests arrive at one time, and the events of one request share theirs.
        self._arrival = max(self._arrival + 1, time.time_ns() // 1000)
        now, events = self._arrival / 10**6, []
        for event in body.events:
            when = now if event.timestamp is None else event.timestamp.timestamp()
            events.append(
                StoredEvent(event.id, event.user, event.item, event.rating, event.weight, when)
            )
        count = await self._write(events) if events else 0
        self.metrics.events.inc(count)
        return {"new": count}

    async def forget(self, body: Forget) -> Answer:
        return await self._forgetting(partial(self._forget, body.users))

    def _forget(self, users: list[str]) -> Answer:
        events = self._store.forget(users)
        try:
            count = self.folder.forget(users)
        except (PeerageError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise CannotForget(
                "users", f"their stored events are gone, but the model still has them: {cause}"
            ) from None
        return {"users": count, "stored_events": events, "model": self.folder.current.digest}

    def _recommend(self, bodies: list[Recommend]) -> list[Any]:
        self.metrics.batches.observe(len(bodies))
        return lists.recommend(self.folder.current, self._store, bodies)


def _call(jobs: list[Callable[[], Answer]]) -> list[Answer]:
    return [job() for job in jobs]
