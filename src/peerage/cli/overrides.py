"""Let paths and column names reach Hydra as they were typed."""

import os
import re
from collections.abc import Sequence

from peerage.cli.options import split_list, unquoted
from peerage.core.files import as_path

FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
PATH_KEYS = (
    *("dataset.path", "dataset.items", "dataset.users", "dataset.reviews", "split.test"),
    *("method.encoder", "method.sentiment_model", "method.predictions", "method.lists"),
    *("out", *FOLDER_KEYS),
)
# These take a name or a position.
COLUMN_KEYS = tuple(
    f"dataset.{key}" for key in ("user", "item", "rating", "timestamp", "weight", "sheet")
)
# Their values hold commas, so these are never swept.
FORMAT_KEYS = ("dataset.date_format", "dataset.separator", "dataset.decimal", "method.label")
TEXT_KEYS = (*PATH_KEYS, *COLUMN_KEYS, *FORMAT_KEYS, "dataset.encoding", "dataset.unrated")
LIST_KEYS = ("dataset.path", "dataset.unrated", "method.predictions", "method.lists")


def protect(arguments: Sequence[str]) -> list[str]:
    """Quote the values that are text. In a sweep, commas still part values, unless a file has one.

    >>> protect(["dataset.path=données/r (1).csv", "dataset.user=0", "method.k=5"])
    ["dataset.path='données/r (1).csv'", 'dataset.user=0', 'method.k=5']
    """
    # Hydra refuses its flag between two options, so it goes first.
    rest = [argument for argument in arguments if argument not in ("-m", "--multirun")]
    sweeping = len(rest) < len(arguments)
    return ["-m"] * sweeping + [_protected(argument, sweeping) for argument in rest]


def _protected(argument: str, sweeping: bool) -> str:
    written, _, value = argument.partition("=")
    key = written.lstrip("+")
    typed = key in COLUMN_KEYS and re.fullmatch(r"\d+|false", value, flags=re.IGNORECASE)
    typed = typed or (
        key == "dataset.users" and re.fullmatch("true|false", value, flags=re.IGNORECASE)
    )
    if key not in TEXT_KEYS or typed or value in ("", "null") or unquoted(value) != value:
        return argument
    exists = os.path.exists(as_path(value))  # noqa: PTH110  (A long list is no name to pathlib.)
    listed = key in LIST_KEYS and not exists and re.fullmatch(r"\[.*\]", value)
    whole = not sweeping or key in (*FOLDER_KEYS, *FORMAT_KEYS) or exists
    parts = split_list(value) if listed else [value] if whole else value.split(",")
    if key in FOLDER_KEYS:
        # Output folders keep Hydra's interpolation, as in hydra.run.dir=runs/${seed}.
        parts = [str(as_path(value))]
    else:
        parts = [re.sub(r"(\\*)\$\{", r"\1\1\\${", part) for part in parts]
    values = ",".join(map(_quoted, parts))
    return f"{written}=[{values}]" if listed else f"{written}={values}"


def _quoted(text: str) -> str:
    """In Hydra's grammar, backslashes are doubled only where a quote follows them."""
    escaped = re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + "\\'" * len(found[2]), text)
    return f"'{escaped}'"
