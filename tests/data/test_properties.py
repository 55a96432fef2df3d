"""Random tables, saved in every form, whole or damaged."""

import csv
import gzip
import io
import json
import random
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import peerage
from peerage import PeerageError
from tests.samples import frame_of, profiles_of

NAMES = ["User ID", "item", "RATING", "note"]
ids = st.sampled_from(["007", "7", "NA", "null", "1e3", "Doe, J", 'say "hi"', "é;|", "a b", "=1+1"])
profiles = st.dictionaries(
    ids, st.dictionaries(ids, st.sampled_from([-1.5, 0, 2, 4.5]), min_size=1), min_size=1
).map(lambda drawn: drawn | {"u": {"i": 1, "j": 5}})
pieces = ['"', ",", ";", "\t", "|", "::", " ", "\n", "\r\n", "\\", "'", "#", "é", "word", "5", "=1"]
notes = st.lists(st.lists(st.sampled_from(pieces), max_size=6).map("".join), min_size=1)


def with_notes(ratings, texts):
    frame = frame_of(ratings)
    spare = [texts[row % len(texts)] for row in range(len(frame))]
    return frame.assign(note=spare).set_axis(NAMES, axis=1)


def delimited(frame, separator=",", line_end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator[0], lineterminator=line_end, quoting=quoting)
    writer.writerows([list(frame), *frame.itertuples(index=False)])
    return text.getvalue().replace(":", "::") if separator == "::" else text.getvalue()


def xlsx(frame):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [list(frame), *frame.itertuples(index=False)]:
        book.active.append(row)
        for cell in book.active[book.active.max_row]:
            cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(file)
    return file.getvalue()


def zipped(frame):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("r.csv", delimited(frame))
    return file.getvalue()


FORMS = {
    "csv": lambda frame: delimited(frame).encode(),
    "tsv": lambda frame: delimited(frame, "\t").encode(),
    "csv.gz": lambda frame: gzip.compress(delimited(frame).encode()),
    "zip": zipped,
    "xlsx": xlsx,
    "parquet": lambda frame: frame.to_parquet(write_page_checksum=True),
    "json": lambda frame: frame.to_json(orient="records", indent=1).encode(),
    "jsonl": lambda frame: "\n".join(map(json.dumps, frame.to_dict("records"))).encode(),
}


def read_bytes(folders, data, name, **options):
    path = folders.mktemp("forms") / name
    path.write_bytes(data)
    return peerage.read_ratings(path, **options)


@settings(max_examples=300)
@given(
    ratings=profiles,
    texts=notes,
    order=st.permutations(NAMES),
    separator=st.sampled_from([",", ";", "\t", "|", " ", "::"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    title=st.sampled_from(["", "Ratings\n\n"]),
)
def test_every_delimited_form_reads_back(
    tmp_path_factory, ratings, texts, order, separator, line_end, quoting, encoding, title
):
    if separator == " ":
        texts = [text or "none" for text in texts]  # Spaces cannot mark an empty cell.
    text = title + delimited(with_notes(ratings, texts)[order], separator, line_end, quoting)
    assert profiles_of(read_bytes(tmp_path_factory, text.encode(encoding), "r.txt")) == ratings


@pytest.mark.parametrize("ending", FORMS)
@settings(max_examples=15)
@given(ratings=profiles, texts=notes, order=st.permutations(NAMES))
def test_every_format_reads_back(tmp_path_factory, ending, ratings, texts, order):
    data = FORMS[ending](with_notes(ratings, texts)[order])
    assert profiles_of(read_bytes(tmp_path_factory, data, f"r.{ending}")) == ratings


@given(
    ratings=profiles,
    layout=st.sampled_from(["wide", "wide_items"]),
    ending=st.sampled_from(["csv", "xlsx", "parquet"]),
)
def test_every_wide_form_reads_back(tmp_path_factory, ratings, layout, ending):
    wide = frame_of(ratings).pivot(index="user", columns="item", values="rating")
    wide = (wide if layout == "wide" else wide.T).reset_index()
    data = FORMS[ending](wide.astype(object).where(wide.notna(), None))
    read = read_bytes(tmp_path_factory, data, f"r.{ending}", layout=layout)
    assert profiles_of(read) == ratings


def damaged(data, chance):
    """One insertion, deletion or change of a few bytes, or a cut."""
    at, junk = chance.randrange(len(data)), chance.choice([b"", chance.randbytes(2), b"\0" * 9])
    marks = chance.choice([b'"', b'"', b",", b"\t", b";", b"\n", b"\r", b"\\", b"{", b" "])
    inserted = chance.choice([marks, marks, junk])
    end = chance.choice([at, at, at + 1, at + 3, len(data)])
    return data[:at] + inserted + data[end:]


@pytest.mark.parametrize("ending", FORMS)
def test_a_damaged_file_loses_no_row_in_silence(tmp_path_factory, ending):
    """Plain text has no checksum, so the rows that the damage touched may differ. No others may."""
    texts = ["fine", "Long, slow", 'a 12" record', "two\nlines", ""]
    ratings = {f"user{u}": {f"item{i}": (u + i) % 5 + 1 for i in range(6)} for u in range(5)}
    whole, chance, outcomes = FORMS[ending](with_notes(ratings, texts)), random.Random(0), set()
    rows = set(frame_of(ratings).itertuples(index=False))
    for _ in range(150):
        data = damaged(whole, chance)
        try:
            read = read_bytes(tmp_path_factory, data, f"r.{ending}")
        except PeerageError:
            outcomes.add("refused")
            continue
        found = set(read.to_frame().itertuples(index=False))
        if ending not in ("csv", "tsv", "json", "jsonl"):
            assert found == rows, data
            continue
        present = re.findall(rb"(user\d)\W+(?:item\W+)?(item\d)\W+(?:RATING\W+)?(\d)", data)
        lost = {(u.decode(), i.decode(), int(r)) for u, i, r in present} - found
        counted = sum(int(note.split()[0]) for note in read.notes if note[0].isdigit())
        assert len(lost) <= 1 and len(found) + counted >= len(present), data
        outcomes.add("read")
    assert "refused" in outcomes


def test_a_frame_in_any_row_order_gives_the_same_ratings():
    frame = pd.DataFrame(
        {"user": [1, 1, 1, 2], "item": 7, "rating": [1, 2, 5, 3], "time": [9, 9, 1, 4]}
    )
    orders = (frame.sample(frac=1, random_state=seed) for seed in range(5))
    assert {tuple(peerage.Ratings.from_frame(rows).values.tolist()) for rows in orders} == {
        (1.5, 3)
    }
