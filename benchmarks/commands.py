"""Time every command as a user runs it: a new process, from a CSV file."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import shapes
from benchmarks.watching import describe_machine, watch
from peerage.cli.display import print_table

PEERAGE = [sys.executable, "-m", "peerage"]
# What `peerage train method=knn` cannot do without.
IMPORTS = "import hydra, pandas, pyarrow.parquet, pydantic, rich, safetensors.torch, torch"
PAIRS = 10_000


def timed(command: list, repeats: int = 1) -> str:
    runs = [watch(command) for _ in range(repeats)]
    return runs[0].get("failure") or f"{median(run['seconds'] for run in runs):.2f}"


def start_up(dataset: str, folder: Path) -> None:
    train = [*PEERAGE, "train", "method=knn", f"dataset={dataset}", f"hydra.run.dir={folder}"]
    commands = {
        "peerage --help": [*PEERAGE, "--help"],
        "peerage train --help": [*PEERAGE, "train", "--help"],
        "importing the dependencies": [sys.executable, "-c", IMPORTS],
        f"peerage train method=knn dataset={dataset}": train,
    }
    rows = [[name, timed(command, repeats=3)] for name, command in commands.items()]
    print_table(["", "median seconds"], rows, "\nStart-up")


def every_command(dataset: str, methods: list[str], folder: Path) -> None:
    frame = shapes.load(dataset).to_frame()
    frame.to_csv(folder / "ratings.csv", index=False)
    some = frame[["user", "item"]].sample(min(PAIRS, len(frame)), random_state=0)
    some.to_csv(folder / "pairs.csv", index=False)
    (user, item), rows = some.iloc[0], []
    for method in methods:
        run = folder / dataset / method
        model, out = f"model={run / 'model'}", f"out={folder / 'out.csv'}"
        commands = {
            "train": [
                f"method={method}",
                "dataset=file",
                f"dataset.path={folder / 'ratings.csv'}",
                f"hydra.run.dir={run}",
            ],
            "predict": [model, f"pairs={folder / 'pairs.csv'}", out],
            "recommend": [model, out],
            "explain": [model, f"user={user}", f"item={item}"],
            "similar": [model, f"item={item}"],
            "evaluate": [f"runs={run}", f"out={folder / 'report'}"],
        }
        rows.append([method, *(timed([*PEERAGE, name, *rest]) for name, rest in commands.items())])
    print_table(["seconds", *commands], rows, f"\n{dataset}; lists for all users")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument(
        "--datasets", nargs="*", default=shapes.SMALL + shapes.LARGE, help=shapes.HELP
    )
    parser.add_argument("--methods", nargs="+", default=["knn", "pga", "pe", "mf", "learned"])
    parser.add_argument("--start-up", default="ml100k", help="the named set for timing start-up")
    options = parser.parse_args(arguments)
    print(describe_machine())
    with tempfile.TemporaryDirectory() as scratch:
        start_up(options.start_up, Path(scratch) / "start")
        for dataset in options.datasets:
            every_command(dataset, options.methods, Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
