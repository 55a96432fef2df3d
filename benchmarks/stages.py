"""Time every step of the Python API, for each method and shape, each in a process of its own."""

import argparse
import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import torch

import peerage
from benchmarks import shapes
from benchmarks.watching import describe_machine, seconds, watch
from peerage.cli.display import print_table
from peerage.core.runtime import evenly_spaced
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class
from peerage.methods import METHODS
from peerage.model.fitted import predicts

STEPS = ("fit", "predict", "recommend", "one list", "explain", "similar", "save", "load")
LISTED_USERS = 1000


def time_steps(dataset: str, method: str, options: argparse.Namespace, folder: Path) -> dict:
    ((train, test),) = Holdout().cut(shapes.load(dataset))
    if options.test_users:
        test = test.select(
            torch.isin(test.users, evenly_spaced(test.users.unique(), options.test_users))
        )
    pairs, model = test.to_frame(), estimator_class(method)(device=options.device)
    users = train.user_ids[
        evenly_spaced(train.activity[0].nonzero().squeeze(1), LISTED_USERS).tolist()
    ]
    item = train.item_ids[int(train.activity[1].argmax())]
    if hasattr(model.method, "epochs"):
        import_module("peerage.training.loop")
    if options.device != "cpu":
        # A process loads each of a GPU's kernels when it first runs it.
        estimator_class(method)(device=options.device).fit(shapes.load("demo")).recommend()
        torch.cuda.synchronize()
    answers = []
    jobs = {
        "fit": lambda: model.fit(train),
        "predict": lambda: answers.append(model.predict(pairs["user"], pairs["item"])),
        "recommend": lambda: model.recommend(users),
        "one list": lambda: model.recommend(users[0]),
        "explain": lambda: model.explain(users[-1], item),
        "similar": lambda: model.similar_items(item),
        "save": lambda: model.save(folder / "model"),
        "load": lambda: peerage.load(folder / "model", device=options.device),
    }

    def finished(step: str) -> None:
        jobs[step]()
        if options.device != "cpu":
            torch.cuda.synchronize()

    steps = [
        s for s in STEPS if s in options.steps and (s != "predict" or predicts(model.method, train))
    ]
    figures = {step: seconds(finished, step) for step in steps}
    if answers:
        figures["MAE"] = float((answers[0]["prediction"] - pairs["rating"]).abs().mean())
    return figures


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.stages", description=__doc__)
    parser.add_argument(
        "--datasets", nargs="+", default=shapes.SMALL + shapes.LARGE, help=shapes.HELP
    )
    usual = [name for name in METHODS if not name.startswith("bert")]
    parser.add_argument(
        "--methods",
        nargs="+",
        default=usual,
        choices=list(METHODS),
        help="those that read text need --datasets movie_reviews",
    )
    parser.add_argument("--steps", nargs="+", default=STEPS, choices=STEPS)
    parser.add_argument("--test-users", type=int, help="predict for only this many, evenly spaced")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        dataset, method, folder = options.worker
        figures = time_steps(dataset, method, options, Path(folder))
        (Path(folder) / "figures.json").write_text(json.dumps(figures))
        return

    print(describe_machine())
    columns = [*(step for step in STEPS if step in options.steps), "MAE", "peak_gb"]
    for dataset in options.datasets:
        rows = []
        for method in options.methods:
            with tempfile.TemporaryDirectory() as folder:
                worker = [*arguments, "--worker", dataset, method, folder]
                figures = watch([sys.executable, "-m", "benchmarks.stages", *worker])
                if "failure" in figures:
                    rows.append([method, figures["failure"]])
                    continue
                figures |= json.loads((Path(folder) / "figures.json").read_bytes())
            rows.append([method, *(f"{figures[c]:.3f}" if c in figures else "" for c in columns)])
        print_table(["seconds", *columns], rows, f"\n{dataset}; lists for {LISTED_USERS:,} users")


if __name__ == "__main__":
    main(sys.argv[1:])
