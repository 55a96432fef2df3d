"""Time reading ten million rows beside pandas, and one user's list from a loaded model."""

import argparse
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import peerage
from benchmarks.watching import seconds
from peerage.cli.display import print_table
from peerage.estimators import estimator_class


def reading(rows: int, folder: Path) -> None:
    random, path = np.random.default_rng(0), folder / "ratings.csv"
    columns = {
        "userId": random.integers(70_000, size=rows),
        "movieId": (60_000 * random.random(rows) ** 2).astype(int),
        "rating": random.integers(1, 11, rows) / 2,
        "timestamp": random.integers(9 * 10**8, 15 * 10**8, rows),
    }
    pd.DataFrame(columns).to_csv(path, index=False)
    times = [
        [seconds(read, path) for read in (pd.read_csv, peerage.read_ratings)] for _ in range(3)
    ]
    theirs, ours = np.median(times, axis=0)
    figures = [[f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"]]
    print_table(
        ["pandas.read_csv s", "read_ratings s", "ratio"], figures, f"{rows:,} shuffled rows"
    )


def one_list(dataset: str, methods: list[str], folder: Path) -> None:
    """Each user is asked for by id, and then as a new profile with the same ratings."""
    ratings, rows = peerage.load_dataset(dataset), []
    by_user = ratings.to_frame().groupby("user")
    profiles = {
        user: dict(own[["item", "rating"]].to_numpy()) for user, own in islice(by_user, 201)
    }
    for name in methods:
        estimator_class(name)(device="cpu").fit(ratings).save(folder / name)
        model = peerage.load(folder / name, device="cpu")
        times = [
            (seconds(model.recommend, user), seconds(partial(model.recommend, profile=profile)))
            for user, profile in profiles.items()
        ]
        known, new = 1000 * np.array(times).T
        figures = known[0], *np.percentile(known, [50, 90]), np.median(new)
        rows.append(
            [name, *(f"{ms:.1f}" for ms in figures), f"{np.median(new) / np.median(known):.2f}"]
        )
    headings = ["", "first ms", "median ms", "90th percentile ms", "a profile's ms", "ratio"]
    print_table(headings, rows, f"\nOne list, {dataset}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7, help="0 skips the reading")
    parser.add_argument("--dataset", default="ml1m")
    parser.add_argument("--methods", nargs="*", default=["knn", "pga", "pe", "mf", "learned"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.rows:
            reading(options.rows, Path(scratch))
        one_list(options.dataset, options.methods, Path(scratch))


if __name__ == "__main__":
    main()
