import gzip

import pandas as pd
import pytest

import peerage
from peerage import PeerageError
from peerage.data.io import packing
from tests.samples import frame_of, profiles_of

CLEAN = {"a": {"x": 4.5, "y": 1}, "café": {"x": 3}}
ROWS = "a,x,4.5\na,y,1\ncafé,x,3\n"


@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        "\ufeff" + ROWS,
        "user;item;rating\na;x;4,5\na;y;1\ncafé;x;3\n",
        "a;x;4,5\na;y;1,0\ncafé;x;3,0",
        ROWS.encode("cp1252"),
        ROWS.replace(",", "\t").encode("utf-16"),
        "Rating, MovieID, UserID\n4.5, x, a\n1, y, a\n3, x, café\n",
        "Ratings, by month\n\nuser,item,rating\n\na,x,4.5\n  \na,y,1\n,,\ncafé,x,3\n\n",
        "Export,,\n,,\nuser,item,rating\n" + ROWS,
        "sep=;\r\nuser;item;rating\r\n" + ROWS.replace(",", ";").replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "  a     x   4.5\n  a     y   1  \n  café  x   3\n",
        ",user_id,title,item_id,stars\n0,a,Ex,x,4.5\n1,a,Why,y,1\n2,café,Ex,x,3\n",
        ROWS + "b,y,\nb,x,NA\n",
    ],
)
def test_case_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    assert profiles_of(read(content)) == CLEAN


def test_excel_with_a_title_a_margin_and_dates(tmp_path):
    frame = frame_of({7: {"x": 4.5}, "007": {"NA": 1}}).assign(date=pd.Timestamp("2024-02-01"))
    frame.to_excel(tmp_path / "r.xlsx", index=False, startrow=2, startcol=1)
    ratings = peerage.read_ratings(tmp_path / "r.xlsx")
    assert profiles_of(ratings) == {"7": {"x": 4.5}, "007": {"NA": 1}}
    assert ratings.timestamps.tolist() == [1706745600] * 2


def test_case_ids_stay_as_typed(read):
    typed = ["007", "7", "NA", "null", "1e3"]
    ratings = read("".join(f"{user},x,{n + 1}\n" for n, user in enumerate(typed)))
    assert list(ratings.user_ids) == sorted(typed)


@pytest.mark.parametrize(
    ("january", "march"),
    [
        ("2024-01-13", "2024-03-01T00:00:00Z"),
        ("13/01/2024", "01/03/2024"),
        ("01/13/2024", "03/01/2024"),
        ("13.01.2024", "01.03.2024"),
        ("2024/01/13", "2024/03/01"),
        ("13 Jan 2024", "1 Mar 2024"),
        (20240113, 20240301),
        (45304, 45352),
        (1705104000, 1709251200),
        (1705104000000, 1709251200000),
    ],
)
def test_case_the_latest_repeat_counts(read, january, march):
    ratings = read(f"user,item,rating,date\na,x,1,{march}\na,x,5,{january}\nb,x,3,{january}\n")
    assert profiles_of(ratings) == {"a": {"x": 1}, "b": {"x": 3}}
    assert ratings.timestamps.tolist() == [1709251200, 1705104000]
    assert "1 repeats resolved (the latest counts)" in ratings.notes


def test_without_times_repeats_are_averaged(read):
    assert profiles_of(read("a,x,5\nb,x,1\na,x,2\n"))["a"] == {"x": 3.5}


def test_case_an_empty_rating_is_counted(read):
    assert "1 empty ratings (kept as events with no rating)" in read("b,y,\n" + ROWS).notes


def test_columns_can_be_chosen_by_name_or_position(read):
    content = "note,artikel,kunde\n4.5,x,a\n1,y,a\n3,x,café\n"
    assert profiles_of(read(content, user="Kunde", item=1, rating="note")) == CLEAN


def test_an_ambiguous_date_needs_its_format(read):
    content = "user,item,rating,date\na,x,1,01/02/2024\nb,x,2,03/02/2024\n"
    with pytest.raises(PeerageError, match=r"line 2.*'01/02/2024'.*date_format"):
        read(content)
    assert read(content, date_format="%d/%m/%Y").timestamps[0] == 1706745600


@pytest.mark.parametrize("value", ["four", "inf", "99"])
def test_case_a_bad_rating_is_located(read, value):
    with pytest.raises(PeerageError, match=rf"ratings.csv, line 5, column 'rating': '{value}'"):
        read(f'user,item,rating\n\n"a\nb",x,1\nb,x,{value}\n', scale=(1, 5))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("user,item,rating\n", "no rows"),
        ("196,3,242\n186,1,302\n22,5,377\n", "unclear which column is the rating.*dataset.rating"),
        ("a,x,3,4\nb,y,1,2\n", "unclear which column is the rating"),
        ("kunde,artikel,note\na,x,1\n", "no user column.*dataset.user"),
        ("user,item,stars,score\na,x,1,2\n", "'stars' or 'score'"),
        (ROWS + "b,y\n", "line 4: 2 columns where the table has 3"),
        (ROWS + ",y,2\n", "line 4, column 0: '' is empty"),
        ("user,item,rating,date\na,x,1,soon\n", "line 2, column 'date': 'soon' is not a time"),
        (b"PK\x03\x04\x00\x00", "not text"),
    ],
)
def test_case_an_unusable_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(PeerageError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["r.csv.gz", "r.zip", "r.parquet", "r.xlsx", "r.jsonl"])
def test_a_file_that_is_not_what_its_ending_says_is_refused(read, name):
    with pytest.raises(PeerageError, match=name):
        read(ROWS, name)


def test_the_size_limit_holds_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(packing, "MAX_BYTES", 1000)
    with pytest.raises(PeerageError, match="over the limit"):
        read(gzip.compress(ROWS.encode() * 100), "r.csv.gz")
