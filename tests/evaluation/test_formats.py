"""Runs that earlier releases saved must keep opening. Add a folder for each new format."""

import json
from pathlib import Path

import pandas as pd
import pytest

import peerage
from peerage.evaluation.records import FORMAT, Run

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_sweep_opens_whole(cli, number):
    sweep = SAVED / f"format-{number}" / "sweep"
    assert cli("evaluate", f"runs={sweep}", "out=report")[0] == 0
    summary = pd.read_csv("report/summary.csv")
    assert summary["method"].tolist() == ["bias", "mf", "pga", "pe"]
    assert set(summary["ranker"]) == {"ease"} and set(summary["format"]) == {number}
    for row in summary.itertuples():
        written = json.loads(Path(row.run, "metrics.json").read_text())
        alone = written.get("ranker_ndcg_at_10", written.get("would_try_ndcg_at_10"))
        assert (row.mae, row.ranker_ndcg_at_10) == pytest.approx((written["mae"], alone))
        assert Run.read(Path(row.run)).metrics["folds"][0]["ranker_ndcg_at_10"] == alone
        assert len(peerage.load(Path(row.run, "model")).recommend(n=1)) > 0
    figures = " ".join(path.name for path in Path("report/figures").iterdir())
    assert all(words in figures for words in ("genetic-search", "weights", "svm", "training-mf"))
