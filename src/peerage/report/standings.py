"""Rank the runs that share data and a split, and say in words what the ranking shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from peerage.evaluation.records import Run
from peerage.evaluation.summary import Summary
from peerage.report.significance import LEVEL, compare

METRIC_NAMES = {"mae": "MAE", "rmse": "RMSE", "mse": "MSE", "f1": "F1"}


@dataclass(frozen=True)
class Standing:
    """`table` has a row for each of `runs`, best first."""

    title: str
    metric: str
    runs: list[Run]
    table: pd.DataFrame

    @property
    def leaders(self) -> pd.DataFrame:
        """The best run of each method or variant."""
        return self.table.drop_duplicates("series")

    @property
    def answer(self) -> str:
        best, others = self.table.iloc[0], self.leaders.iloc[1:]
        text = (
            f"{best['label']} has the lowest {METRIC_NAMES[self.metric]}, {best[self.metric]:.4f}."
        )
        if others.empty or others["p"].isna().any():
            return text
        close = others[others["p"] > LEVEL]
        if close.empty:
            gap = 1 - best[self.metric] / others.iloc[0][self.metric]
            second = others.iloc[0]["label"]
            return f"{text} It is {gap:.1%} under {second}, and its lead over each is significant."
        named = ", ".join(close["label"][:3]) + f" and {len(close) - 3} more" * (len(close) > 3)
        return f"{text} Its lead is not significant over {named}."

    @property
    def caveat(self) -> str:
        rivals = int((self.table["method"] == self.table["method"].iloc[0]).sum())
        if rivals == 1:
            return ""
        return (
            f"The winner is the best of {rivals} runs of its method, picked by their test scores, "
            "so its figure is optimistic. Use +tune to choose settings on validation ratings."
        )


def standings(summary: Summary, metric: str) -> list[Standing]:
    return [_standing(runs, metric) for runs in summary.comparable(metric)]


def _standing(runs: list[Run], metric: str) -> Standing:
    power = 1 if metric == "mae" else 2
    per_user = [run.errors_by_user(power) for run in runs]
    totals = np.stack([errors["sum"].to_numpy() for errors in per_user])
    low, high, p = compare(totals, per_user[0]["count"].to_numpy(float), best=0)
    table = pd.DataFrame(
        {
            "runs_sharing_time": 1,
            **run.metrics,
            "label": run.label,
            "series": run.series,
            "peak_gb": run.details.get("peak_gb"),
        }
        for run in runs
    )
    table = table.assign(low=low ** (1 / power), high=high ** (1 / power), p=p)
    table = table.assign(
        rank=table.index + 1, seconds=table["fit_seconds"] + table["predict_seconds"]
    )
    return Standing(runs[0].conditions, metric, runs, table)
