"""What an id, a rating and a time mean."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import peerage
from peerage import PeerageError, Ratings
from tests.samples import profiles_of


def csv_of(ratings):
    return "user,item,rating\n" + "".join(f"u{n},x,{r}\n" for n, r in enumerate(ratings))


def values_of(ratings):
    by_user = profiles_of(ratings)
    return [by_user[user]["x"] for user in sorted(by_user, key=lambda user: int(user[1:]))]


def test_case_a_whole_number_is_one_id_with_or_without_its_point(read):
    ratings = read("user,item,rating\n17850.0,1.10,5\n1,1.1,1\n1.0,1.10,2\n")
    assert profiles_of(ratings) == {"1": {"1.1": 1, "1.10": 2}, "17850": {"1.10": 5}}
    found = peerage.Bias().fit(ratings).predict([17850, "17850.0", 17850.0], "1.1")
    assert found["user"].tolist() == ["17850"] * 3 and set(found["source"]) == {"method"}


def test_case_ids_that_have_lost_digits_are_refused(read):
    with pytest.raises(PeerageError, match=r"line 3.*9\.78044E\+12.*lost digits"):
        read("user,item,rating\na,x,1\na,9.78044E+12,2\n")
    with pytest.raises(PeerageError, match="lost digits"):
        Ratings.from_frame(pd.DataFrame({"user": [1, 2.0**53 + 2], "item": 1, "rating": [1, 2]}))


def test_case_one_name_in_two_unicode_forms_or_as_bytes(read, tmp_path):
    ratings = read(f"Zoé,x,1\n{unicodedata.normalize('NFD', 'Zoé')},y,2\n")
    assert profiles_of(ratings) == {"Zoé": {"x": 1, "y": 2}}
    frame = pd.DataFrame({"user": [b"ann", "Zoé".encode()], "item": b"x", "rating": [1, 2]})
    assert list(read(frame.to_parquet(), "r.parquet").user_ids) == ["Zoé", "ann"]


@pytest.mark.parametrize(("marker", "count"), [(0, 60), (-1, 15)])
def test_case_a_value_that_may_mean_not_rated_is_asked_about(read, marker, count):
    real = [*range(1, 11)] * 4
    content = csv_of(real + [marker] * count)
    with pytest.raises(PeerageError, match=rf"dataset\.unrated={marker}.*dataset\.scale"):
        read(content)
    assert values_of(read(content, unrated=marker)) == real
    assert len(read(content, scale=(marker, 10))) == len(real) + count


@pytest.mark.parametrize(
    "values",
    [
        [0] * 70 + [1] * 30,
        [-1, 0, 1] * 20,
        [*np.arange(-10, 10.1, 0.25), *[0] * 10],
        [*range(6)] * 10,
        [1, 2, 5] * 30,
    ],
)
def test_case_zeros_and_minus_ones_on_a_scale_stay_ratings(read, values):
    assert values_of(read(csv_of(values))) == values


@pytest.mark.parametrize("stray", [50, 6, 0, -5])
def test_case_one_rating_off_the_scale_is_refused_with_its_line(read, stray):
    values = [1, 2, 3, 4, 5] * 20_000
    values[777] = stray
    with pytest.raises(PeerageError, match=rf"line 779.*'{stray}' is far off"):
        read(csv_of(values))


def test_case_a_thousands_mark_is_never_a_decimal_mark(read):
    content = csv_of([3, 950, '"1,200"'])
    with pytest.raises(PeerageError, match=r"line 4.*dataset\.decimal"):
        read(content)
    assert values_of(read(content, decimal=".")) == [3, 950, 1200]
    assert values_of(read(csv_of([3.5, '"1,200"']))) == [3.5, 1200]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["True", "False"], [1, 0]),
        (["4/5", "2.5/5"], [4, 2.5]),
        (["4 stars", "1 star"], [4, 1]),
        (["4.0 out of 5 stars", "3"], [4, 3]),
    ],
)
def test_case_ratings_in_words(read, written, values):
    assert values_of(read(csv_of(written))) == values


def test_two_scales_in_one_column_are_refused(read):
    with pytest.raises(PeerageError, match=r"line 3.*not out of 5"):
        read(csv_of(["4/5", "7/10"]))


def dated(*dates):
    return "user,item,rating,date\n" + "".join(f'u{n},x,{n},"{d}"\n' for n, d in enumerate(dates))


@pytest.mark.parametrize(
    "meanings",
    [
        {"May 3, 2021": "2021-05-03", "Jun 4, 2021": "2021-06-04"},
        {"2021-03-01 10:00:00 UTC": "2021-03-01 10:00", "2021-03-01 9:05 PM": "2021-03-01 21:05"},
        {"20210301103000": "2021-03-01 10:30", "20211231235959": "2021-12-31 23:59:59"},
        {"1614594600": "2021-03-01 10:30", "1614594660000": "2021-03-01 10:31"},
        {
            "2021-03-01T10:00:00+02:00": "2021-03-01 08:00",
            "2021-03-01 12:10 AM": "2021-03-01 00:10",
        },
        {"Mon, 01 Mar 2021 10:00:00 GMT": "2021-03-01 10:00", "3rd June 2021": "2021-06-03"},
        {"3/25/2021 9:05 pm": "2021-03-25 21:05", "4/1/2021": "2021-04-01"},
    ],
)
def test_case_dates_as_people_write_them(read, meanings):
    expected = [pd.Timestamp(meaning).timestamp() for meaning in meanings.values()]
    assert read(dated(*meanings)).timestamps.tolist() == expected


@pytest.mark.parametrize(
    ("dates", "option"),
    [(["21-03-25", "21-03-26"], "date_format"), (["2021-03-01", "9999-12-31"], "timestamp=false")],
)
def test_case_an_unclear_date_is_asked_about(read, dates, option):
    with pytest.raises(PeerageError, match=rf"line \d.*dataset\.{option}"):
        read(dated(*dates))


def test_case_a_date_and_a_time_in_two_columns(read):
    rows = "a,x,1,2021-03-01,21:00\na,x,5,2021-03-01,9:30\nb,x,3,2021-03-02,0:00\n"
    ratings = read("user,item,rating,date,time\n" + rows)
    assert profiles_of(ratings) == {"a": {"x": 1}, "b": {"x": 3}}
    assert ratings.timestamps[0] == pd.Timestamp("2021-03-01 21:00").timestamp()


def test_case_one_empty_date_leaves_the_others(read):
    ratings = read(dated("2021-03-01", "", "2021-03-05"))
    assert ratings.timestamps[[0, 2]].tolist() == [1614556800, 1614902400]
    assert any(note.startswith("1 rows with no time") for note in ratings.notes)
