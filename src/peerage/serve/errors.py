"""The refusals that have a status of their own."""

from collections.abc import Iterator
from contextlib import contextmanager

from peerage.core.errors import PeerageError


class BadField(PeerageError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


class CannotForget(BadField):
    """The request is sound, but the model needs a refit or cannot be written."""


class Overloaded(PeerageError):
    """Too many requests are waiting."""


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Say which field of the request the library refused."""
    try:
        yield
    except PeerageError as error:
        raise BadField(field, str(error)) from None
