"""Time reading ten million rows beside pandas, and one user's list from a loaded model."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import peerage
from benchmarks.watching import seconds
from peerage.cli.display import print_table
from peerage.model.classes import model_class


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
    ratings, rows = peerage.load_dataset(dataset), []
    for name in methods:
        model_class(name)(device="cpu").fit(ratings).save(folder / name)
        model = peerage.load(folder / name, device="cpu")
        first, *rest = (1000 * seconds(model.recommend, user) for user in ratings.user_ids[:201])
        rows.append([name, *(f"{ms:.1f}" for ms in (first, *np.percentile(rest, [50, 90])))])
    print_table(["", "first ms", "median ms", "90th percentile ms"], rows, f"\nOne list, {dataset}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--dataset", default="ml1m")
    parser.add_argument("--methods", nargs="*", default=["knn", "pga", "pe", "mf", "learned"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        reading(options.rows, Path(scratch))
        one_list(options.dataset, options.methods, Path(scratch))


if __name__ == "__main__":
    main()
