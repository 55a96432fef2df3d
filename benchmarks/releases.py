"""Time the default method beside that of another checkout, such as an earlier release."""

import argparse
import json
import math
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import peerage
from benchmarks import shapes
from benchmarks.watching import describe_machine, seconds, watch
from peerage.cli.display import print_table
from peerage.data.splits import Holdout

ROOT = Path(__file__).parents[1]
USUAL_JOBS = [
    *("predict:ml1m", "predict:jester", "predict:ml10m_shape"),
    *("lists:sparse", "lists:sparse_huge", "train:ml1m"),
]
# Runs a module with the source of one checkout, and with the benchmarks of this one.
LAUNCH = (
    "import runpy, sys; sys.path[:0] = sys.argv[1:3]; del sys.argv[:3];"
    "runpy.run_module(sys.argv[0], run_name='__main__')"
)


def predict(dataset: str, folder: Path, sample: int | None) -> dict:
    """Fit, and predict every test rating."""
    ((train, test),) = Holdout().cut(shapes.load(dataset))
    pairs, model, found = test.to_frame(), peerage.Learned(device="cpu"), []
    import_module("peerage.training.loop")
    took = seconds(lambda: found.append(model.fit(train).predict(pairs["user"], pairs["item"])))
    errors = found[0]["prediction"].to_numpy() - pairs["rating"].to_numpy()
    return {
        "seconds": took,
        "MAE": float(abs(errors).mean()),
        "RMSE": float((errors**2).mean() ** 0.5),
    }


def lists(dataset: str, folder: Path, sample: int | None) -> dict:
    """Lists for all users, from a loaded model. A sample's time is scaled to all."""
    peerage.Learned(device="cpu").fit(shapes.load(dataset)).save(folder / "model")
    model = peerage.load(folder / "model", device="cpu")
    everyone = model.ratings.user_ids
    users = everyone[:: max(1, len(everyone) // sample) if sample else 1]
    model.recommend(users[0])  # What the first call sets up must not be scaled.
    return {"seconds": seconds(model.recommend, users) * len(everyone) / len(users)}


def measure(checkout: Path, job: str, sample: int | None, limit: float) -> dict:
    kind, dataset = job.split(":")
    launch = [sys.executable, "-c", LAUNCH, checkout / "src", ROOT]
    with tempfile.TemporaryDirectory() as scratch:
        if kind == "train":
            return watch(
                [*launch, "peerage", kind, f"dataset={dataset}", f"hydra.run.dir={scratch}"],
                limit_seconds=limit,
            )
        worker = ["--worker", job, scratch, *(["--samples", sample, sample] if sample else [])]
        figures = watch([*launch, "benchmarks.releases", checkout, *worker], limit_seconds=limit)
        if "failure" in figures:
            return figures
        return figures | json.loads((Path(scratch) / "figures.json").read_bytes())


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.releases", description=__doc__)
    parser.add_argument("checkout", type=Path, help="such as a git worktree of the release")
    parser.add_argument("--jobs", nargs="+", default=USUAL_JOBS, help="KIND:DATASET")
    parser.add_argument(
        "--samples",
        nargs=2,
        type=int,
        default=[None, None],
        metavar=("OTHER", "OWN"),
        help="time lists for about this many users, and scale",
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=math.inf,
        help="stop the other after this many times our time",
    )
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        (kind, dataset), folder = options.worker[0].split(":"), Path(options.worker[1])
        figures = {"predict": predict, "lists": lists}[kind](dataset, folder, options.samples[0])
        (folder / "figures.json").write_text(json.dumps(figures))
        return
    if not (options.checkout / "src" / "peerage").is_dir():
        parser.error(f"{options.checkout} has no src/peerage")
    print(describe_machine())
    for job in options.jobs:
        started = time.perf_counter()
        own = measure(ROOT, job, options.samples[1], math.inf)
        limit = options.patience * (time.perf_counter() - started)
        other = measure(options.checkout, job, options.samples[0], limit)
        columns = [name for name in ("seconds", "peak_gb", "MAE", "RMSE") if name in own | other]
        rows = [
            [name, each["failure"]]
            if "failure" in each
            else [name, *(f"{each[c]:.4f}" for c in columns)]
            for name, each in (("the other", other), ("this one", own))
        ]
        ratio = "" if "failure" in own | other else f": {other['seconds'] / own['seconds']:.2f}x"
        print_table(["", *columns], rows, f"\n{job}{ratio}")
        sys.stdout.flush()


if __name__ == "__main__":
    main(sys.argv[1:])
