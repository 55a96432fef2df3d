"""Results keep the id types and the index of the frame that they came from."""

from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import peerage
from tests.samples import frame_of, random_profiles

TEXT = frame_of(random_profiles(0))
NUMBERS = TEXT.assign(user=TEXT["user"].str[1:].astype(int), item=TEXT["item"].str[1:].astype(int))
TYPES = {
    "int64": lambda ids: ids,
    "uint8": lambda ids: ids.astype("uint8"),
    "nullable": lambda ids: ids.astype("Int32"),
    "long": lambda ids: ids + 2**60,
    "float": lambda ids: ids.astype(float),
    "category": lambda ids: ids.astype("category"),
    "arrow": lambda ids: ids.astype("int64[pyarrow]"),
    "text": lambda ids: ids.astype(str) + ".0",
    "padded": lambda ids: " " + ids.astype(str),
    "uuid": lambda ids: ids.map(lambda number: UUID(int=number)),
}


@pytest.mark.parametrize("typed", TYPES.values(), ids=TYPES)
def test_case_every_result_joins_back_to_the_frame(typed, tmp_path):
    frame = NUMBERS.assign(user=typed(NUMBERS["user"]), item=typed(NUMBERS["item"]))
    frame = frame.sample(frac=1, random_state=0)
    peerage.KNN().fit(frame).save(tmp_path / "model")
    model = peerage.load(tmp_path / "model")
    user, item = frame["user"].iloc[0], frame["item"].iloc[0]
    assert model.predict(frame)[["user", "item"]].equals(frame[["user", "item"]])
    assert model.predict(frame["user"], item).index.equals(frame.index)
    results = [
        (model.recommend(), {"user": "user", "item": "item"}),
        (model.recommend(profile={item: 5}), {"item": "item"}),
        (model.similar_items(), {"item": "item", "similar": "item"}),
        (model.similar_users(user), {"user": "user", "similar": "user"}),
        (model.experts(user), {"expert": "user"}),
        (model.because(user, item), {"item": "item"}),
    ]
    for result, columns in results:
        for name, own in columns.items():
            ids = frame[[own]].drop_duplicates()
            assert len(result.merge(ids, left_on=name, right_on=own)) == len(result) > 0


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        lambda frame: frame.set_index("user", drop=False),
        lambda frame: frame.set_index(["user", "item"]),
    ],
)
def test_case_other_tables_give_the_frames_results(convert):
    expected = peerage.KNN().fit(NUMBERS).predict(NUMBERS)
    found = peerage.KNN().fit(convert(NUMBERS)).predict(convert(NUMBERS))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected)


@pytest.mark.parametrize("pairs", [[(1, 2), (3, 4)], np.array([[1, 2], [3, 4]])])
def test_case_a_list_of_pairs(pairs):
    model = peerage.KNN().fit(NUMBERS)
    pd.testing.assert_frame_equal(model.predict(pairs), model.predict([1, 3], [2, 4]))


def test_case_a_series_as_a_profile():
    model, profile = peerage.KNN().fit(NUMBERS), {1: 5, 2: 1, 3: 4}
    assert model.recommend(profile=pd.Series(profile)).equals(model.recommend(profile=profile))


def test_an_unknown_id_comes_back_as_it_was_given():
    found = peerage.KNN().fit(NUMBERS).predict([1, 999, "007"], 2)
    assert found["user"].tolist() == [1, 999, "007"]
