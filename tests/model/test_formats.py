"""Models that earlier releases saved must keep opening. Add a folder for each new format."""

from pathlib import Path

import pandas as pd
import pytest

import peerage
from peerage.model.storage import FORMAT

SAVED = Path(__file__).parent / "saved"
ANSWERS = sorted(SAVED.glob("*/*.csv"))


def test_every_format_has_samples():
    assert {path.parent.name for path in ANSWERS} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize("answers", ANSWERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_gives_the_answers_that_it_gave(answers, tmp_path):
    """So does its copy in the present format."""
    expected = pd.read_csv(answers, dtype={"user": str, "item": str})
    peerage.load(answers.with_suffix("")).save(tmp_path / "copy")
    for model in map(peerage.load, (answers.with_suffix(""), tmp_path / "copy")):
        if "rank" in expected:
            found = model.recommend(expected["user"], expected["rank"].max())
        else:
            found = model.predict(expected)
        columns = expected.columns.intersection(["item", "prediction", "score"])
        pd.testing.assert_frame_equal(
            found[columns].astype({"item": str}),
            expected[columns],
            check_dtype=False,
            atol=1e-5,
            rtol=0,
        )


def test_case_a_released_model_finds_ids_that_were_typed_with_a_point():
    model = peerage.load(SAVED / "format-1" / "typed_ids")
    found = model.predict(["10.0", 10, 10.0, "7", "7.0"], "2.0")
    assert set(found["source"]) == {"method"}
    assert found["user"].tolist() == ["10.0", "10.0", "10.0", "7", "7.0"]
