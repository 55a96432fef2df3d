"""Fit, and make every user's list: our rankers and their peers, on one split and all cores."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch

import peerage
from benchmarks import shapes
from benchmarks.list_peers import PEERS
from benchmarks.watching import describe_machine, watch
from peerage.cli.display import print_table
from peerage.data.datasets.usual_splits import Auto
from peerage.data.splits import Fold, LeaveLast, Temporal
from peerage.model.list_quality import RankingTask

RANKERS = ["learned", "ease", "ials", "cooccurrence", "popular"]
USUAL_PEERS = {
    "gowalla": ["implicit_als_256", "implicit_als_64", "implicit_knn", "skrecsys_knn"],
    "beauty": ["rectools_sasrec"],
}
# SASRec trains for at least this many times as long as the first method took.
SASREC_ALLOWANCE = 10


def fold_of(dataset: str) -> Fold:
    if dataset == "online_retail":
        path = Path(os.environ["PEERAGE_DATA"], "online-retail", "online-retail.csv.gz")
        return next(Temporal(test_fraction=0.1).cut(peerage.read_ratings(path)))
    return next(
        (LeaveLast(n=5) if dataset == "ml_latest_small" else Auto()).cut(shapes.load(dataset))
    )


def quality(lists: pd.DataFrame, task: RankingTask, n: int) -> list[float]:
    """Recall and nDCG over the known users. A user with no list scores 0."""
    items = torch.full((task.train.n_users + 1, n), -1)
    users, ranks, listed = torch.tensor(lists[["user", "rank", "item"]].to_numpy(int).T)
    items[users, ranks - 1] = listed
    scores = task.per_user(items[task.users], n)
    return [scores[name][task.is_known].mean().item() for name in ("recall", "ndcg")]


def contest(dataset: str, options: argparse.Namespace, folder: Path) -> None:
    (train, test), n = fold_of(dataset), 20 if dataset == "gowalla" else 10
    own, task = train.histories, RankingTask.of(train, test, 0, test.n_users)
    events = pd.DataFrame({"user": own.events.rows, "item": own.events.columns})
    events.assign(timestamp=0 if own.times is None else own.times).to_parquet(
        folder / "train.parquet"
    )
    rows, times = [], []
    peers = USUAL_PEERS.get(dataset, []) if options.peers is None else options.peers
    for name in (*options.methods, *peers):
        settings = {"dataset": dataset, "n": n, "device": options.device}
        settings["least_seconds"] = SASREC_ALLOWANCE * sum(times[:1])
        (folder / "task.json").write_text(json.dumps(settings))
        python = options.rectools_python if name.startswith("rectools") else sys.executable
        figures = watch([python, "-m", "benchmarks.list_peers", name, folder])
        if "failure" in figures:
            rows.append([name, figures["failure"]])
            continue
        times.append(json.loads((folder / "seconds.json").read_bytes()))
        lists = pd.read_parquet(folder / "lists.parquet")
        for role, index in (
            () if name in PEERS else (("user", train.user_index), ("item", train.item_index))
        ):
            lists[role] = pd.Index(index.labels).get_indexer(lists[role])
        scores = (f"{score:.4f}" for score in quality(lists, task, n))
        rows.append([name, f"{times[-1]:.2f}", f"{figures['peak_gb']:.2f}", *scores])
    print_table(["", "seconds", "peak GB", f"recall@{n}", f"nDCG@{n}"], rows, f"\n{dataset}")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.lists", description=__doc__)
    parser.add_argument(
        "--datasets", nargs="+", default=list(USUAL_PEERS), help=f"online_retail, {shapes.HELP}"
    )
    parser.add_argument("--methods", nargs="*", default=RANKERS, help="such as ials,factors=256")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS))
    parser.add_argument("--device", default="cpu", help="for peerage")
    parser.add_argument(
        "--rectools-python", default=sys.executable, help="RecTools needs an environment of its own"
    )
    options = parser.parse_args(arguments)
    print(describe_machine())
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as folder:
            contest(dataset, options, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
