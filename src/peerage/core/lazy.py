"""A value that is made on first use, once, however many threads ask."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")

# One lock serves all values, so that a model that holds some can still be pickled.
_MAKING = threading.RLock()


class Lazy(Generic[Value]):
    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._made: list[Value] = []

    @property
    def is_made(self) -> bool:
        return bool(self._made)

    def __call__(self) -> Value:
        if not self._made:
            with _MAKING:
                if not self._made:
                    self._made.append(self._make())
        return self._made[0]
