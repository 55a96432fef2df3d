"""Models that earlier releases saved must keep opening. Add a folder for each new format."""

from pathlib import Path

import pandas as pd
import pytest

import peerage

SAVED = sorted(Path(__file__).parent.glob("saved/*/*.csv"))


@pytest.mark.parametrize("answers", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_gives_the_predictions_that_it_gave(answers):
    expected = pd.read_csv(answers)
    predicted = peerage.load(answers.with_suffix("")).predict(expected)["prediction"]
    assert predicted.tolist() == pytest.approx(expected["prediction"].tolist(), abs=1e-4)
