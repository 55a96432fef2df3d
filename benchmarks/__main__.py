"""Time fit plus predict for peerage and its peers: one 80/20 split, one k, all cores."""

import argparse
import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from benchmarks.peers import PEERS
from peerage.cli.display import print_table
from peerage.data.datasets import load_dataset
from peerage.data.splits import Holdout

GB = 2**30
POLL_SECONDS = 0.1
LIBRARIES = ("peerage", "torch", "scikit-surprise", "lenskit", "cornac", "myfm")
# Our methods, and the peers that do the same job.
CONTESTS = {
    "neighbors": (["knn", "pga", "pe"], ["surprise", "lenskit", "cornac"]),
    "factors": (["mf"], ["surprise_svd"]),
    "lists": (["pga_lists"], ["lenskit_lists"]),
    "accuracy": (
        ["learned"],
        ["myfm", "surprise_svdpp", "surprise_baseline", "lenskit_items", "lenskit_mf"],
    ),
}


def write_task(dataset: str, folder: Path, k: int, device: str) -> None:
    ratings = load_dataset(dataset)
    ((train, test),) = Holdout().cut(ratings)
    # The named sets have whole-number ids, which the peers handle fastest.
    types = {"user": int, "item": int, "rating": float}
    train.to_frame().astype(types).to_parquet(folder / "train.parquet")
    test.to_frame().astype(types)[list(types)].to_parquet(folder / "test.parquet")
    if ratings.item_table is not None:
        ratings.item_table.assign(item=ratings.item_ids).to_parquet(folder / "items.parquet")
    settings = {"scale": ratings.scale, "k": k, "device": device}
    (folder / "task.json").write_text(json.dumps(settings))


def measure(name: str, folder: Path, limit_gb: float) -> dict:
    """Run a contender, watching the resident memory of its process and of that one's children."""
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        command = [sys.executable, "-m", "benchmarks.worker", name, str(folder)]
        worker = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    peak = 0.0
    while worker.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [worker, *worker.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family) / GB)
            if peak > limit_gb:
                for process in family:
                    process.kill()
        time.sleep(POLL_SECONDS)
    if worker.returncode == 0:
        return {"peak_gb": peak, **json.loads((folder / f"{name}.json").read_bytes())}
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    starved = "MemoryError" in last_line or "bad_alloc" in last_line
    if peak > limit_gb or starved or worker.returncode == -getattr(signal, "SIGKILL", 9):
        return {"failure": f"out of memory (limit {limit_gb:.3g} GB)"}
    return {"failure": f"failed: {last_line[:80]}"}


def report(dataset: str, results: dict[str, dict]) -> None:
    peers = [results[name]["seconds"] for name in PEERS if "seconds" in results.get(name, {})]
    rows = [
        [name, figures["failure"]]
        if "failure" in figures
        else [
            name,
            f"{figures['seconds']:.2f}",
            f"{min(peers) / figures['seconds']:.2f}x" if peers else "",
            f"{figures['peak_gb']:.2f}",
            *(f"{figures[error]:.4f}" for error in ("mae", "rmse") if error in figures),
        ]
        for name, figures in results.items()
    ]
    print_table(["", "seconds", "vs fastest peer", "peak GB", "MAE", "RMSE"], rows, f"\n{dataset}")


def describe_machine() -> dict:
    machine = {"platform": platform.machine(), "cores": os.cpu_count()}
    for library in LIBRARIES:
        with contextlib.suppress(PackageNotFoundError):
            machine[library] = version(library)
    return machine


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("contest", nargs="?", default="neighbors", choices=list(CONTESTS))
    parser.add_argument("--datasets", nargs="+", default=["ml100k", "ml1m", "jester"])
    parser.add_argument("--methods", nargs="*", help="in place of the contest's")
    parser.add_argument("--peers", nargs="*", help="in place of the contest's", choices=list(PEERS))
    parser.add_argument("--k", type=int, default=30)
    parser.add_argument("--device", default="cpu", help="for peerage")
    parser.add_argument(
        "--limit-gb",
        type=float,
        default=0.85 * psutil.virtual_memory().total / GB,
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
            write_task(dataset, Path(scratch), options.k, options.device)
            results = {name: measure(name, Path(scratch), options.limit_gb) for name in names}
        record["results"][dataset] = results
        report(dataset, results)
        if options.out:
            options.out.write_text(json.dumps(record, indent=2))


if __name__ == "__main__":
    main()
