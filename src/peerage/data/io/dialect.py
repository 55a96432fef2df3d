"""The separator of a delimited text, and the ways in which its cells may be quoted."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from peerage.data.io.header import NUMBER, SAMPLE_ROWS, Expected

SEPARATORS = {"\t": "tab", ";": "semicolon", "::": "::", "|": "pipe", ",": "comma", " ": "space"}
SAMPLE_CHARACTERS = 100_000
# The csv module's options, in the order in which they are tried. The last takes quotes as text.
QUOTINGS: tuple[dict[str, Any], ...] = ({}, {"escapechar": "\\"}, {"quoting": csv.QUOTE_NONE})


def find_separator(text: str, expected: Expected) -> str:
    """Of the separators that give enough columns, the one that CleverCSV finds most consistent."""
    lines = re.split("[\r\n]+", text[:SAMPLE_CHARACTERS], maxsplit=SAMPLE_ROWS)
    sample = "\n".join(line for line in lines[:SAMPLE_ROWS] if line.strip())
    if declared := re.match(r'"?sep=(.)"?\n', sample):  # Excel's own hint.
        return declared[1]
    lines = re.sub(r'"[^"]*"', lambda cell: re.sub(r"[,;|:\s]", "_", cell[0]), sample).split("\n")
    candidates = _plausible(lines, expected)
    candidates = [each for each in candidates if _parts_numbers(each, lines)] or candidates
    if len(candidates) == 1 or "::" in candidates:  # CleverCSV takes single characters only.
        return "::" if "::" in candidates else candidates[0]

    from clevercsv.consistency import ConsistencyDetector

    dialects = ConsistencyDetector().get_best_dialects(
        ConsistencyDetector().compute_consistency_scores(sample, _dialects(candidates))
    )
    return min((str(dialect.delimiter) for dialect in dialects), key=candidates.index)


def _parts_numbers(separator: str, lines: Sequence[str]) -> bool:
    """Whether most rows get a cell that is a number, as a rating is."""
    rows = (line.replace('"', "").split(separator) for line in lines)
    return 2 * sum(any(map(NUMBER.fullmatch, row)) for row in rows) > len(lines)


def _dialects(separators: Sequence[str]) -> list[Any]:
    from clevercsv.dialect import SimpleDialect

    return [SimpleDialect(each, quote, "") for each in separators for quote in ('"', "")]


def _plausible(lines: Sequence[str], expected: Expected) -> list[str]:
    marks = [separator for separator in SEPARATORS if separator != " "]
    naming = [
        mark
        for mark in marks
        if any(mark in line and expected.names_columns(line.split(mark)) for line in lines[:20])
    ]
    if naming:
        return naming
    for needed in sorted({max(expected.min_columns - 1, 1), 1}, reverse=True):
        counts = {each: sum(line.count(each) >= needed for line in lines) for each in SEPARATORS}
        best = max(counts[mark] for mark in marks)
        found = [mark for mark in marks if 2 * counts[mark] > best and 3 * best >= len(lines)]
        # One column is a list of ids, and an id may hold spaces.
        if counts[" "] > best and expected.min_columns > 1:
            found.append(" ")
        if found:
            return found
    return ["\t"]


def is_well_quoted(data: pa.LargeStringArray, delimiter: str) -> bool:
    """Whether every opening quote is closed at the end of its cell. Arrow does not check that."""
    ends = f"\\x{{{ord(delimiter):x}}}\\r\\n"
    cell = f'(?:"(?:[^"]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    if delimiter == " ":
        cell = cell.replace("| *", "|")
    return pc.match_substring_regex(data, f"\\A{cell}(?:[{ends}]{cell})*\\z")[0].as_py()


def hides_rows(cells: Sequence[str], delimiter: str) -> bool:
    """Whether a record of several lines is really several rows, between two stray quotes.

    >>> hides_rows(["a", "5", "Great film\\nb,3,record 12"], ",")
    True
    >>> hides_rows(["a", "5", "Great film.\\nLong, slow, lovely"], ",")
    False
    """
    rows: list[list[str]] = [[]]
    for cell in cells:
        first, *others = re.split("[\r\n]+", cell)
        rows[-1] += first.split(delimiter) if others else [first]
        rows += [line.split(delimiter) for line in others]
    if len(rows) == 1 or any(len(row) != len(cells) for row in rows):
        return False
    columns = ([cell for cell in column if cell] for column in zip(*rows, strict=True))
    return any(len(column) > 1 and all(map(NUMBER.fullmatch, column)) for column in columns)
