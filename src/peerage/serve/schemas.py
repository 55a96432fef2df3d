"""The bodies of requests and answers, with their limits."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    WithJsonSchema,
)

from peerage.data.ids import LOST_DIGITS, canonical
from peerage.data.times import PLAUSIBLE

MOST_BYTES, MOST_PLACES, MOST_IN_A_BATCH, MOST_ITEMS, LONGEST_TEXT = 2**20, 1000, 1000, 10_000, 500
MOST_CONDITIONS, MOST_VALUES, MOST_ATTRIBUTES, LARGEST_WEIGHT = 20, 100, 1000, 1e12


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _as_id(text: str) -> str:
    if not (spelt := canonical(text.strip())):
        raise ValueError("is empty" if spelt == "" else LOST_DIGITS)
    return spelt


def _plausible(time: datetime) -> datetime:
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    if not PLAUSIBLE[0] < time.timestamp() < PLAUSIBLE[1]:
        raise ValueError("is not a likely date")
    return time


Text = Annotated[
    str,
    Field(min_length=1, max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$"),
    BeforeValidator(_as_text),
    WithJsonSchema({"type": ["string", "number"], "minLength": 1, "maxLength": LONGEST_TEXT}),
]
Id = Annotated[Text, AfterValidator(_as_id)]
Items = Annotated[list[Id], Field(max_length=MOST_ITEMS)]
Time = Annotated[
    datetime,
    AfterValidator(_plausible),
    WithJsonSchema({"type": ["string", "number"], "examples": ["2026-01-31T12:00:00Z"]}),
]
Number = Annotated[float, Strict()]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Entry(Body):
    """One event of a history."""

    item: Id
    rating: Number | None = None
    weight: Annotated[Number, Field(gt=0, le=LARGEST_WEIGHT)] | None = None
    timestamp: Time | None = Field(None, description="ISO 8601, or Unix time")


class Event(Entry):
    user: Id
    id: Text | None = Field(None, description="makes a retry harmless")


class Events(Body):
    events: list[Event] = Field(max_length=MOST_IN_A_BATCH)


class Person(Body):
    user: Id | None = None
    history: list[Entry] | None = Field(
        None,
        max_length=MOST_ITEMS,
        description="adds to the user's own; if no entry has a rating, all are liked",
    )
    attributes: dict[str, Text | None] | None = Field(
        None, max_length=MOST_ATTRIBUTES, description="values for columns of the user table"
    )


class Controls(Body):
    n: Annotated[int, Strict()] = Field(10, ge=1, le=MOST_PLACES)
    offset: Annotated[int, Strict()] = Field(0, ge=0, le=MOST_PLACES)
    diversity: Number = Field(0, ge=0, le=1)
    exclude: Items | None = None
    where: dict[str, Text | Annotated[list[Text], Field(max_length=MOST_VALUES)]] | None = Field(
        None, max_length=MOST_CONDITIONS, description="values for columns of the item table"
    )


class Recommend(Person, Controls):
    candidates: Items | None = None
    allow_rated: bool | None = None
    order: Literal["joined", "rating"] = "joined"
    predictions: bool = Field(False, description="also give each item's predicted rating")


class Similar(Controls):
    item: Id | None = None
    user: Id | None = None


class Pair(Body):
    user: Id
    item: Id
    timestamp: Time | None = None


class Predict(Body):
    pairs: list[Pair] = Field(min_length=1, max_length=MOST_IN_A_BATCH)


class Explain(Person):
    item: Id
    full: bool = False


class Search(Body):
    text: str = Field("", max_length=LONGEST_TEXT, description="words of a title, or an id")
    n: Annotated[int, Strict()] = Field(10, ge=1, le=MOST_PLACES)


class Forget(Body):
    users: list[Id] = Field(min_length=1, max_length=MOST_IN_A_BATCH)


class Problem(BaseModel):
    error: str
    field: str | None = None


class Listed(BaseModel):
    item: str | float
    score: float
    source: str
    title: str | None = None
    prediction: float | None = None


class ItemList(BaseModel):
    items: list[Listed]
    model: str
    unknown_items: list[str] = Field([], description="those of the request that were left out")
