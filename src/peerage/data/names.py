"""The names that people give to each kind of column."""

import re

_PEOPLE = "user customer member reviewer reader client account person visitor rater"
_THINGS = (
    "item movie product film book joke song track anime game article business config place hotel "
    "restaurant course beer wine app video artist album venue"
)

_OCCASIONS = "invoice order purchase transaction event click visit view play"


def _with_endings(nouns: str, *endings: str) -> list[str]:
    return [noun + ending for noun in nouns.split() for ending in endings]


TITLES = ["title", "name", *_with_endings(_THINGS, "title", "name")]

# For each role, its usual names in tiers: a better tier wins, and two in one tier are ambiguous.
USUAL_NAMES = {
    "user": [
        ["userid"],
        _with_endings(_PEOPLE, "id"),
        _PEOPLE.split(),
        ["uid", "username"],
        ["authorid", *_with_endings(_PEOPLE, "name", "no", "number", "key")],
    ],
    "item": [
        _with_endings(" ".join(_THINGS.split()[:13]), "id"),
        _THINGS.split()[:13],
        ["iid", "asin", "isbn", "sku", "stockcode"],
        _with_endings(_THINGS, "id", "code", "no", "number", "key"),
        [*_THINGS.split(), "parentasin"],
    ],
    "rating": [
        ["rating", "ratings"],
        ["stars", "starrating", "userrating", "bookrating", "score", "overall"],
        [
            *_with_endings(f"{_THINGS} {_PEOPLE} my your review overall", "rating", "ratings"),
            *_with_endings("my user review", "score", "stars"),
        ],
        ["rate", "grade", "value"],
    ],
    "timestamp": [
        ["timestamp", "ratedat", "unixreviewtime", "unixtime", "datetime"],
        ["date", "ratingdate", "reviewdate", "daterated", "createdat", "ts"],
        _with_endings(_OCCASIONS, "date", "time", "timestamp", "datetime"),
        ["time", "reviewtime"],
    ],
    "weight": [
        ["weight"],
        ["quantity", "qty", "units"],
        ["count", "playcount", "plays", "listens", "listencount", "clicks", "views", "purchases"],
    ],
    "text": [["text", "review", "reviewtext", "reviewcontent"], ["content", "comment", "body"]],
}
CLOCKS = ["time", "timeofday", "clock", "hour", "ratingtime", "reviewtime"]
# Columns such as `review_id` number something other than the item.
OTHER_IDS = _with_endings(
    f"{_PEOPLE} author review rating row record order session transaction invoice comment "
    "genre category type imdb tmdb gr u",
    "id",
)


def plain(name: str) -> str:
    """A name without case, punctuation or RecBole's type.

    >>> plain("User-ID"), plain("item_id:token")
    ('userid', 'itemid')
    """
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip()).casefold()


def is_usual(role: str, name: str) -> bool:
    spelt = plain(name)
    return any(spelt in tier for tier in USUAL_NAMES[role]) or (role == "item" and spelt in TITLES)


def is_other_id(name: str) -> bool:
    """Whether a name such as `event_id` or `eventID` may be the item's.

    >>> [is_other_id(name) for name in ("event_id", "eventID", "paid", "review_id")]
    [True, True, False, False]
    """
    ends_in_id = re.search(r"([^\W_][\W_](?i:id)|[a-z]I[dD])(:token)?$", name.strip())
    return bool(ends_in_id) and plain(name) not in OTHER_IDS
