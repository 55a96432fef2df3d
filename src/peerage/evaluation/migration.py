"""Bring a run that was saved in an earlier format up to the present one."""

from collections.abc import Iterator
from typing import Any


def metrics_from_format_1(metrics: dict[str, Any]) -> dict[str, Any]:
    """Format 1 named no ranker, since all its lists came from EASE. It always gave test times."""

    def renamed(figures: dict[str, Any]) -> dict[str, Any]:
        return {name.replace("would_try_", "ranker_"): value for name, value in figures.items()}

    folds = [renamed(fold) for fold in metrics["folds"]]
    timed = metrics["method"] == "learned" and "time" in metrics["settings"]["use"]
    added: dict[str, Any] = {
        "folds": folds,
        "ranker": "ease",
        "ranker_settings": {},
        "test_times": timed,
    }
    return renamed(metrics) | added


def details_from_format_1(details: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a key for each family's picture, and the peak memory of the whole process."""
    folds = [fold | {"charts": list(_charts(fold))} for fold in details.get("folds", ())]
    return details | {"folds": folds, "peak_gb": None, "process_peak_gb": details.get("peak_gb")}


def _charts(fold: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def chart(*fields: Any) -> dict[str, Any]:
        return dict(zip(("kind", "title", "x", "y", "values", "labels"), fields, strict=True))

    if history := fold.get("convergence"):
        axes = "generation", "change in the best fitness (MAE)"
        yield chart("curve", "The genetic search", *axes, [f - history[0] for f in history], [])
    if counts := fold.get("weights"):
        axes = "w (0: Jaccard alone, 1: similarity alone)", "share of users"
        yield chart("histogram", "The personal weights", *axes, counts, [])
    if svm := fold.get("svm"):
        axes = "weight on the standardised measure", ""
        yield chart("bars", "The SVM", *axes, list(svm.values()), list(svm))
