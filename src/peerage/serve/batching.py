"""Do the requests that are waiting together, on one thread, and turn away those that overflow."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from peerage.serve.errors import Overloaded

Job = TypeVar("Job")

# The turns of the event loop that take a request from its socket to the queue.
TURNS_TO_READ = 3


class Batcher(Generic[Job]):
    """`work` gives each job's result, or its exception. No job waits for a batch to fill."""

    def __init__(self, work: Callable[[list[Job]], Sequence[Any]], size: int, queue: int) -> None:
        self._work, self._size, self._queue = work, size, queue
        self._waiting: deque[tuple[Job, asyncio.Future[Any]]] = deque()
        self._thread = ThreadPoolExecutor(1, "peerage-serve")
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, job: Job) -> Any:
        if len(self._waiting) >= self._queue:
            raise Overloaded("the server is overloaded; try again shortly")
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((job, answer))
        self._task = self._task or asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
            jobs = [job for job, _ in batch]
            try:
                results = await asyncio.wrap_future(self._thread.submit(self._work, jobs))
            except Exception as error:
                results = [error] * len(jobs)
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    (answer.set_exception if isinstance(result, Exception) else answer.set_result)(
                        result
                    )
        self._task = None

    async def _gather(self) -> None:
        """Let the requests that have arrived be read first, or the earliest would go alone."""
        count = 0
        while count < len(self._waiting) < self._size:
            count = len(self._waiting)
            for _ in range(TURNS_TO_READ):
                await asyncio.sleep(0)
