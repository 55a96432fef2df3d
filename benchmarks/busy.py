"""Time each rating method when idle, beside busy processes, and beside a copy of itself."""

import argparse
import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from statistics import median

import peerage
from benchmarks import shapes
from benchmarks.watching import describe_machine
from peerage.cli.display import print_table
from peerage.data.splits import Holdout
from peerage.methods import METHODS, method_class

SPIN = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
LEAST_SECONDS = 3
PREDICTORS = [name for name in METHODS if method_class(name)().predicts_ratings]
USUAL = [name for name in PREDICTORS if not name.startswith("bert")]


def work(method: str, seed: str, dataset: str) -> None:
    """Say when ready, wait for a line, then print the seconds of each fit and predict, for ever."""
    ((train, test),) = Holdout().cut(shapes.load(dataset))
    pairs = test.to_frame()
    model = peerage.Model(method_class(method)(), seed=int(seed), device="cpu")
    if hasattr(model.method, "epochs"):
        import_module("peerage.training.loop")
    logging.disable(logging.WARNING)
    print(flush=True)
    input()
    while True:
        started = time.perf_counter()
        model.fit(train).predict(pairs)
        print(time.perf_counter() - started, flush=True)


@contextmanager
def running(*commands: list[str]) -> Iterator[subprocess.Popen]:
    """Start the commands, wait until all are ready, and let them go. Yields the first."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen(command, **pipes) for command in commands]
    try:
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
        yield processes[0]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def timed(*commands: list[str]) -> float:
    with running(*commands) as worker:
        times: list[float] = []
        while sum(times) < LEAST_SECONDS:
            times.append(float(worker.stdout.readline()))
    return median(times)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.busy", description=__doc__)
    parser.add_argument("--dataset", default="ml1m", help=shapes.HELP)
    parser.add_argument("--methods", nargs="+", default=USUAL, choices=PREDICTORS)
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        work(*options.worker, options.dataset)
    print(describe_machine())
    rows = []
    for method in options.methods:
        # Copies with one seed would take turns at one checkpoint, and not run side by side.
        own, copy = (
            [sys.executable, "-m", "benchmarks.busy", *arguments, "--worker", method, seed]
            for seed in "01"
        )
        idle, *loaded = timed(own), timed(own, SPIN, SPIN), timed(own, copy)
        rows.append([method, f"{idle:.3f}", *(f"{each / idle:.2f}x" for each in loaded)])
    headings = ["", "idle s", "beside two busy processes", "beside a copy"]
    print_table(headings, rows, f"\nFit and predict, {options.dataset}")


if __name__ == "__main__":
    main(sys.argv[1:])
