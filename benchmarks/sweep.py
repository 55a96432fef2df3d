"""Time all of lee2018 on one data set, beside what Surprise needs for its plain runs alone."""

import argparse
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks.commands import PEERAGE
from benchmarks.peers import Task, surprise_job
from benchmarks.watching import seconds, watch
from peerage.cli.display import print_table
from peerage.data.datasets import load_dataset
from peerage.data.splits import KFold

SIMILARITIES, SAMPLED_KS, FOLDS = ("pearson", "cosine", "msd"), (10, 30, 55), 5
PLAIN_RESULTS = len(SIMILARITIES) * 12 * FOLDS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--dataset", default="ml100k")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error("--keep must be new, since finished runs would not be timed")
    dataset = options.dataset
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or scratch
        ours = watch(
            [
                *PEERAGE,
                "train",
                "experiment=lee2018",
                f"dataset={dataset}",
                f"hydra.sweep.dir={folder}",
            ]
        )
    if "failure" in ours:
        sys.exit(ours["failure"])
    train, test = next(KFold(folds=FOLDS).cut(load_dataset(dataset)))
    sample = [
        seconds(surprise_job("KNNWithMeans", sim_options={"name": name})(Task.of(train, test, k)))
        for name, k in product(SIMILARITIES, SAMPLED_KS)
    ]
    rows = [
        [f"peerage, the whole command: {4 * PLAIN_RESULTS} fold results", f"{ours['seconds']:.0f}"],
        [
            f"Surprise, {PLAIN_RESULTS} plain ones, from {len(sample)}",
            f"{PLAIN_RESULTS * fmean(sample):.0f}",
        ],
    ]
    print_table(["", "seconds"], rows, f"lee2018 on {dataset}")


if __name__ == "__main__":
    main()
