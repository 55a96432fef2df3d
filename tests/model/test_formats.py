"""Models that earlier releases saved must keep opening. Add a folder for each new format."""

from pathlib import Path

import pandas as pd
import pytest

import peerage

SAVED = sorted(Path(__file__).parent.glob("saved/*/*.csv"))


@pytest.mark.parametrize("answers", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_gives_the_predictions_that_it_gave(answers):
    expected = pd.read_csv(answers, dtype={"user": str, "item": str})
    predicted = peerage.load(answers.with_suffix("")).predict(expected)["prediction"]
    assert predicted.tolist() == pytest.approx(expected["prediction"].tolist(), abs=1e-5)


def test_case_a_released_model_finds_ids_that_were_typed_with_a_point():
    model = peerage.load(Path(__file__).parent / "saved" / "format-1" / "typed_ids")
    found = model.predict(["10.0", 10, 10.0, "7", "7.0"], "2.0")
    assert set(found["source"]) == {"method"}
    assert found["user"].tolist() == ["10.0", "10.0", "10.0", "7", "7.0"]
