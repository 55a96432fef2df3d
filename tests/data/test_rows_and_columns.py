import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import peerage
from peerage import PeerageError, Ratings
from tests.samples import frame_of, profiles_of

CLEAN = {"ann": {"x": 5, "y": 1}, "bob": {"x": 3}}
FRAME = frame_of(CLEAN)


def reviews(separator, texts):
    rows = [[f"u{n % 20}", f"i{n // 20}", str(n % 5 + 1), texts.get(n, "fine")] for n in range(400)]
    return "\n".join(map(separator.join, [["user", "item", "rating", "review"], *rows]))


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "texts",
    [
        {100: '"Great film', 199: '12" record'},
        {100: '"Great film', 199: 'a record of 12"'},
        {100: '"Great film'},
        {399: '"Great film'},
        {3: '"Great" film'},
    ],
)
def test_case_a_stray_quote_swallows_no_rows(read, separator, texts):
    assert profiles_of(read(reviews(separator, texts))) == profiles_of(read(reviews(",", {})))


def test_a_stray_quote_among_real_ones_is_refused_with_its_line(read):
    with pytest.raises(PeerageError, match=r"line (102|302)"):
        read(reviews(",", {100: '"Great film', 300: '"Long, slow"'}))


def test_a_quoted_review_may_span_lines(read):
    assert len(read(reviews(",", {100: '"Great film.\n\nLong, slow, ""lovely"""'}))) == 400


@pytest.mark.parametrize("header", ["userId,movieId,rating,genres\n", ""])
def test_case_pipes_inside_a_cell_are_no_separator(read, header):
    rows = "".join(f"{u},{i},{r},Comedy|Drama|War|Crime|Noir\n" for u, i, r in FRAME.to_numpy())
    ratings = read(header + rows)
    assert profiles_of(ratings) == CLEAN and "comma-separated" in ratings.notes


@pytest.mark.parametrize(
    ("written", "title"),
    [(' "Heat, The"', "Heat, The"), (r'"The \"Big\", Bad"', 'The "Big", Bad')],
)
def test_case_quotes_after_a_space_or_a_backslash(read, written, title):
    ratings = read(f"user,item,rating\nann,{written}, 5\nbob,x, 1\n")
    assert profiles_of(ratings) == {"ann": {title: 5}, "bob": {"x": 1}}


@pytest.mark.parametrize(
    "header",
    [
        "user_id,hotel_id,title,rating",
        "user_id,event_id,title,rating",
        "User_Id,Place_Id,Note,Place_Ratings",
        "user_id:token,item_id:token,note:token,rating:float",
        "reviewerID,asin,title,overall",
    ],
)
def test_case_usual_names_need_no_option(read, header):
    rows = "".join(f"{u},{i},Loved it {u}{i},{r}\n" for u, i, r in FRAME.to_numpy())
    assert profiles_of(read(f"{header}\n{rows}")) == CLEAN


def test_a_headline_is_never_taken_for_the_item(read):
    rows = "".join(f"u{n % 9},h{n % 7},Headline {n},{n % 5 + 1}\n" for n in range(60))
    with pytest.raises(PeerageError, match=r"dataset\.item"):
        read(f"user,unterkunft,title,rating\n{rows}")


def test_case_a_chosen_item_column_is_found_in_the_other_tables(cli):
    FRAME.rename(columns={"item": "gig"}).to_csv("r.csv", index=False)
    Path("gigs.csv").write_text("venue_id,title,gig\n1,Ex,x\n2,Why,y\n")
    Path("me.csv").write_text("rating,gig\n5,x\n")
    data = ["dataset=file", "dataset.path=r.csv", "dataset.item=gig", "dataset.items=gigs.csv"]
    _, _, err = cli("train", "method=bias", *data, "split=none", "hydra.run.dir=run")
    assert "2 of 2 rated items are in the item table" in err
    assert "Why" in cli("recommend", "model=run/model", "profile=me.csv")[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("u.item", "1|Café (1995)|01-Jan-1995||http://x|0|1|1" + "|0" * 16),
        ("movies.dat", "1::Café (1995)::Action|Adventure\n3::Up, Up (2009)::Drama\n"),
        ("genres.csv", "item,title,genres\n1,Café (1995),Action\n1,Café (1995),Adventure\n"),
        ("shop.csv", "product_id,product_name,genres\n1,Café (1995),Action Adventure\n"),
    ],
)
def test_case_item_tables_attach_their_titles(tmp_path, read, name, content):
    (tmp_path / name).write_bytes(content.encode("latin-1"))
    ratings = peerage.with_items(read("a,1,5\na,2,1.5\n"), tmp_path / name)
    first = ratings.item_table.iloc[0]
    assert first["title"] == "Café (1995)"
    assert "Action" in first["genres"] and "Adventure" in first["genres"]
    assert "1 of 2 rated items are in the item table" in ratings.notes


@pytest.mark.parametrize("seed", range(3))
def test_case_without_a_header_dates_beat_review_numbers(read, seed):
    rows = [f"u{n},x,{n % 5 + 1},{90_000 + n},2021-03-{n + 1:02}" for n in range(20)]
    ratings = read("\n".join(np.random.default_rng(seed).permutation(rows)))
    assert ratings.timestamps.min() == pd.Timestamp("2021-03-01").timestamp()


@pytest.mark.parametrize("index", [False, True])
def test_case_the_numbered_header_of_pandas_is_no_rating(read, index):
    assert profiles_of(read(pd.DataFrame(FRAME.to_numpy()).to_csv(index=index))) == CLEAN


@pytest.mark.parametrize("layout", ["wide", "wide_items"])
def test_case_a_pivot_has_its_ids_in_the_index(read, layout):
    profiles = {1: {10: 5, 20: 1}, 2: {10: 3}, 5: {20: 4}}
    wide = frame_of(profiles).pivot(index="user", columns="item", values="rating")
    wide = wide if layout == "wide" else wide.T
    assert profiles_of(Ratings.from_frame(wide, layout=layout)) == profiles
    as_text = {str(u): {str(i): r for i, r in own.items()} for u, own in profiles.items()}
    assert profiles_of(read(wide.to_csv(), layout=layout)) == as_text


@pytest.mark.parametrize(
    "content",
    ["user,x,y,z\nann,5,1,\nbob,3,,2\n", "user,10,20,30\n1,5,1,\n2,3,,2\n", ",x,y\nann,5,1\n"],
)
def test_case_a_wide_file_asks_for_its_layout(read, content):
    with pytest.raises(PeerageError, match=r"dataset\.layout=wide"):
        read(content)


def test_case_a_wide_file_may_have_100_000_columns(read):
    header = ",".join(f"i{n}" for n in range(100_000))
    ratings = read(f"user,{header}\nann,5{',' * 99_999}\nbob{',' * 99_999},2\n", layout="wide")
    assert profiles_of(ratings) == {"ann": {"i0": 5}, "bob": {"i99999": 2}}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]


def test_case_the_second_sheet_and_a_row_of_totals(tmp_path):
    path = workbook(tmp_path / "r.xlsx", About=[["By", "us"]], Data=[*ROWS, ["Total", None, 9]])
    ratings = peerage.read_ratings(path)
    assert profiles_of(ratings) == CLEAN and "1 row of totals passed over" in ratings.notes


def test_two_sheets_of_ratings_ask_which(tmp_path):
    path = workbook(tmp_path / "r.xlsx", Old=ROWS[:3], New=ROWS)
    with pytest.raises(PeerageError, match=r"'Old', 'New'; set dataset\.sheet"):
        peerage.read_ratings(path)
    assert profiles_of(peerage.read_ratings(path, sheet="new")) == CLEAN
    assert len(peerage.read_ratings(path, sheet=0)) == 2


@pytest.mark.parametrize("last", ["Total,,9", "TOTAL", ",Total,9"])
def test_case_a_last_row_of_totals_is_counted(read, last):
    ratings = read(FRAME.to_csv(index=False) + last)
    assert profiles_of(ratings) == CLEAN and "1 row of totals passed over" in ratings.notes


def test_case_a_json_array_and_mongodb_ids(read):
    records = [row | {"user": {"$oid": row["user"]}} for row in FRAME.to_dict("records")]
    assert profiles_of(read(json.dumps(records, indent=2), "r.json")) == CLEAN
    assert profiles_of(read("\n".join(map(json.dumps, records)), "r.json")) == CLEAN


def test_case_a_folder_of_parquet_parts(tmp_path):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=["item"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert profiles_of(peerage.read_ratings(tmp_path / "parts")) == CLEAN


def test_several_files_by_pattern_or_list(cli):
    FRAME[:2].to_csv("a1.csv", index=False)
    Path("a2.csv.gz").write_bytes(gzip.compress(b"Rating;Item;User\n3;x;bob\n"))
    for path in ("a*.csv*", "[a1.csv,a2.csv.gz]"):
        data = ["dataset=file", f"dataset.path={path}", "split=none"]
        assert cli("train", "method=bias", *data, "hydra.run.dir=run")[0] == 0
        assert profiles_of(peerage.load("run/model").ratings) == CLEAN
    Path("a3.csv").write_text("user,item,rating\nbob,y,bad\n")
    with pytest.raises(PeerageError, match=r"a3\.csv, line 2"):
        peerage.read_ratings("a*")
    Path("a3.csv").write_text("item,title\nx,Ex\n")
    with pytest.raises(PeerageError, match=r"a3\.csv has other columns"):
        peerage.read_ratings("a*")


@pytest.mark.parametrize("member", ["r.csv", "r.xlsx"])
def test_case_a_zip_from_macos(tmp_path, member):
    FRAME.to_csv(tmp_path / "r.csv", index=False)
    workbook(tmp_path / "r.xlsx", Data=ROWS)
    with zipfile.ZipFile(tmp_path / "book.zip", "w") as packed:
        packed.writestr(f"__MACOSX/._{member}", b"\0\5\x16\7")
        packed.write(tmp_path / member, member)
    assert profiles_of(peerage.read_ratings(tmp_path / "book.zip")) == CLEAN


@pytest.mark.parametrize("separator", ["#", "~~"])
def test_an_unusual_separator_is_asked_for(read, separator):
    content = FRAME.to_csv(index=False).replace(",", separator)
    with pytest.raises(PeerageError, match=r"dataset\.separator"):
        read(content)
    assert profiles_of(read(content, separator=separator)) == CLEAN
