"""JSON Lines, or one JSON document, as a `Table`."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from peerage.core.errors import PeerageError
from peerage.data.io.delimited import NoRows
from peerage.data.io.table import Table


def _unwrapped(record: dict[str, Any]) -> Any:
    """MongoDB writes an id as {"$oid": "..."}, and dates and long numbers likewise."""
    if len(record) == 1 and next(iter(record)).startswith("$"):
        return next(iter(record.values()))
    return record


# Numbers stay as they were typed, as in every other text format.
DECODER = json.JSONDecoder(object_hook=_unwrapped, parse_float=str, parse_int=str, strict=False)


def parse_json(text: str, origin: str) -> Table:
    text = text.rstrip()
    if not text:
        raise NoRows(f"{origin} is empty")
    try:
        document, end = DECODER.raw_decode(text, len(text) - len(text.lstrip()))
    except json.JSONDecodeError as error:
        raise PeerageError(f"{origin}, line {error.lineno}: not JSON ({error.msg})") from None
    if end < len(text):
        return _parse_lines(text, origin)
    table = Table.from_frame(_frame_of_document(document, origin), origin)
    return replace(table, place_of=lambda row: f"{origin}, record {row + 1}")


def _parse_lines(text: str, origin: str) -> Table:
    lines, records = [], []
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = DECODER.decode(line)
        except json.JSONDecodeError:
            record = None
        if not isinstance(record, dict):
            raise PeerageError(f"{origin}, line {number}: {line[:60]!r} is not one JSON object")
        lines.append(number)
        records.append(record)
    table = Table.from_frame(_frame_of_records(records), origin)
    return replace(table, place_of=lambda row: f"{origin}, line {lines[row]}")


def _frame_of_document(document: Any, origin: str) -> pd.DataFrame:
    """Takes records, rows, either under one key, and the forms of pandas' `to_json`."""
    if isinstance(document, dict):
        if document.keys() >= {"columns", "data"}:
            return pd.DataFrame(document["data"], columns=document["columns"], dtype=object)
        tables = [value for value in document.values() if value and _is_list_of(dict, value)]
        if len(tables) == 1:
            return _frame_of_records(tables[0])
        if not tables and all(isinstance(value, dict | list) for value in document.values()):
            by_row = all(key.isdecimal() for key in document)
            return pd.DataFrame.from_dict(document, "index" if by_row else "columns", dtype=object)
        document = None if tables else [document]
    if _is_list_of(dict, document):
        return _frame_of_records(document)
    if _is_list_of(list, document):
        return pd.DataFrame(document, dtype=object)
    raise PeerageError(f"{origin} should hold one list of JSON objects, or one object on each line")


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, kind) for entry in value)


def _frame_of_records(records: list[dict[str, Any]]) -> pd.DataFrame:
    """A nested field becomes a column such as `user.id`."""
    nested = any(isinstance(value, dict) for record in records for value in record.values())
    return pd.json_normalize(records) if nested else pd.DataFrame(records, dtype=object)
