"""Time fit plus predict for peerage and its peers: one 80/20 split, one k, all cores."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import shapes
from benchmarks.peers import PEERS, Task
from benchmarks.watching import MEMORY_LIMIT_GB, describe_machine, watch
from peerage.cli.display import print_table
from peerage.data.splits import Holdout

# Our methods, and the peers that do the same job.
CONTESTS = {
    "neighbors": (["knn", "pga", "pe"], ["surprise", "lenskit", "cornac"]),
    "items": (["knn_items"], ["surprise_items", "lenskit_items", "cornac_items"]),
    "factors": (["mf"], ["surprise_svd"]),
    "lists": (["pga_lists"], ["lenskit_lists"]),
    "accuracy": (
        ["learned"],
        ["myfm", "surprise_svdpp", "surprise_baseline", "lenskit_items", "lenskit_mf"],
    ),
}


def write_task(dataset: str, folder: Path, options: argparse.Namespace) -> None:
    task = Task.of(*next(Holdout().cut(shapes.load(dataset))), options.k)
    for name in ("train", "test", "items"):
        if (table := getattr(task, name)) is not None:
            table.to_parquet(folder / f"{name}.parquet")
    settings = {
        "scale": task.scale,
        "k": task.k,
        "device": options.device,
        "sample": options.sample,
    }
    (folder / "task.json").write_text(json.dumps(settings))


def measure(name: str, folder: Path, limit_gb: float) -> dict:
    figures = watch([sys.executable, "-m", "benchmarks.worker", name, folder], limit_gb)
    if "failure" in figures:
        return figures
    return figures | json.loads((folder / f"{name}.json").read_bytes())


def report(dataset: str, results: dict[str, dict]) -> None:
    peers = [results[name]["seconds"] for name in PEERS if "seconds" in results.get(name, {})]
    rows = [
        [name, figures["failure"]]
        if "failure" in figures
        else [
            name + " (scaled)" * ("sampled" in figures),
            f"{figures['seconds']:.2f}",
            f"{min(peers) / figures['seconds']:.2f}x" if peers else "",
            f"{figures['peak_gb']:.2f}",
            *(f"{figures[error]:.4f}" for error in ("mae", "rmse") if error in figures),
        ]
        for name, figures in results.items()
    ]
    print_table(["", "seconds", "vs fastest peer", "peak GB", "MAE", "RMSE"], rows, f"\n{dataset}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("contest", nargs="?", default="neighbors", choices=list(CONTESTS))
    parser.add_argument(
        "--datasets", nargs="+", default=["ml100k", "ml1m", "jester"], help=shapes.HELP
    )
    parser.add_argument("--sample", type=int, help="time the peers on this many users, and scale")
    parser.add_argument("--methods", nargs="*", help="in place of the contest's")
    parser.add_argument("--peers", nargs="*", help="in place of the contest's", choices=list(PEERS))
    parser.add_argument("--k", type=int, default=30)
    parser.add_argument("--device", default="cpu", help="for peerage")
    parser.add_argument(
        "--limit-gb",
        type=float,
        default=MEMORY_LIMIT_GB,
        help="a contender past this is stopped (default: 85%% of the machine's memory)",
    )
    parser.add_argument("--out", type=Path, help="also write the figures to this JSON file")
    options = parser.parse_args(arguments)

    sides = zip((options.methods, options.peers), CONTESTS[options.contest], strict=True)
    names = [name for given, usual in sides for name in (usual if given is None else given)]

    record = {"machine": describe_machine(), "k": options.k, "results": {}}
    print(record["machine"])
    for dataset in options.datasets:
        with tempfile.TemporaryDirectory() as scratch:
            write_task(dataset, Path(scratch), options)
            results = {name: measure(name, Path(scratch), options.limit_gb) for name in names}
        record["results"][dataset] = results
        report(dataset, results)
        if options.out:
            options.out.write_text(json.dumps(record, indent=2))


if __name__ == "__main__":
    main()
