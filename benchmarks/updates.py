"""How much of a refit's gain an update gets, and in how much of its time."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import peerage
import peerage.training.loop  # Imports are off the clock.
from benchmarks.watching import seconds
from peerage.cli.display import print_table
from peerage.estimators import estimator_class

WEEK = 7 * 86_400


def ratings_case(dataset: str, method: str) -> list[list[str]]:
    """5% comes later: all the ratings of one user in a hundred, and some of the others'."""
    ratings, random = peerage.load_dataset(dataset), np.random.default_rng(0)
    train, test = (part.to_frame() for part in next(peerage.Holdout().cut(ratings)))
    new_users = random.choice(train["user"].unique(), ratings.n_users // 100, replace=False)
    later = train["user"].isin(new_users) | (random.random(len(train)) < 0.038)
    known = ~test["user"].isin(new_users)

    def errors(model: peerage.Model) -> np.ndarray:
        squares = (model.predict(test[["user", "item"]])["prediction"] - test["rating"]) ** 2
        return np.sqrt([squares.mean(), squares[known].mean()])

    return _compared(method, train[~later], train[later], errors, ["RMSE", "RMSE of known users"])


def purchases_case(method: str) -> list[list[str]]:
    """The last tenth tests, and the week before it comes later."""
    log = peerage.read_ratings(
        Path(os.environ["PEERAGE_DATA"], "online-retail", "online-retail.csv.gz")
    )
    train, test = next(peerage.Temporal(test_fraction=0.1).cut(log))
    frame = train.to_frame()
    later = frame["timestamp"] > frame["timestamp"].max() - WEEK

    def quality(model: peerage.Model) -> np.ndarray:
        lists = model.recommend(frame["user"].unique())
        return np.array([peerage.score(train, test, lists=lists)["known_ndcg_at_10"]])

    return [
        row
        for label, split in (("split=temporal", train.split), ("no split", None))
        for row in _compared(
            method, frame[~later], frame[later], quality, [f"nDCG@10, {label}"], split
        )
    ]


def _compared(method, first, later, measure, names, split=None) -> list[list[str]]:
    """A method's own validation follows `split`."""
    first, whole = (
        replace(peerage.Ratings.from_frame(each), split=split)
        for each in (first, pd.concat([first, later]))
    )
    model, refitted = (estimator_class(method)(device="cpu") for _ in range(2))
    before = measure(model.fit(first))
    times = seconds(model.update, later), seconds(refitted.fit, whole)
    after, best = measure(model), measure(refitted)
    return [
        [
            name,
            *(f"{x:.4f}" for x in own),
            f"{(own[1] - own[0]) / (own[2] - own[0]):.0%}",
            *(f"{s:.2f}" for s in times),
        ]
        for name, *own in zip(names, before, after, best, strict=True)
    ]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.updates", description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["ml1m", "online_retail"])
    parser.add_argument("--method", default="learned")
    options = parser.parse_args(arguments)
    headings = ["", "before", "updated", "refitted", "share of the gain", "update s", "refit s"]
    for dataset in options.datasets:
        is_log = dataset == "online_retail"
        rows = purchases_case(options.method) if is_log else ratings_case(dataset, options.method)
        print_table(headings, rows, f"\n{dataset}")


if __name__ == "__main__":
    main(sys.argv[1:])
