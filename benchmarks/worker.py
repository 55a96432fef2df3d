"""Time one contender on one split, in a process of its own, and write its figures as JSON."""

import json
import sys
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import PEERS, Job, Task
from benchmarks.watching import seconds


def peerage_job(task: Task, name: str, device: str) -> Job:
    import peerage
    from peerage.methods import method_class

    method = method_class(name.removesuffix("_lists").removesuffix("_items"))
    settings = {"k": task.k} if name.startswith(("knn", "wga", "pga")) else {}
    if name.endswith("_items"):
        settings["item_based"] = True
    if name == "learned":
        settings["use"] = []  # The peers get ratings alone.
    if "epochs" in method.model_fields:
        import_module("peerage.training.loop")  # Everyone's imports are off the clock.
    train = peerage.Ratings.from_frame(task.train, scale=task.scale)
    if task.items is not None:
        train = peerage.with_items(train, task.items)
    model = peerage.Model(method(**settings), device=device)
    if name.endswith("_lists"):
        return model.fit(train).recommend

    def job() -> np.ndarray:
        answers = model.fit(train).predict(task.test["user"], task.test["item"])
        return answers["prediction"].to_numpy()

    return job


def measured(job: Job, task: Task) -> dict:
    started = time.perf_counter()
    predictions = job()
    figures = {"seconds": time.perf_counter() - started}
    if isinstance(predictions, np.ndarray):
        predictions = np.nan_to_num(predictions, nan=task.train["rating"].mean()).clip(*task.scale)
        errors = predictions - task.test["rating"].to_numpy()
        figures |= {"mae": np.abs(errors).mean(), "rmse": (errors**2).mean() ** 0.5}
    return figures


def scaled(name: str, task: Task, sampled: int) -> dict:
    """A peer's fit, plus its time for a sample of the test users, scaled to all of them."""
    users = task.test["user"].drop_duplicates().sample(frac=1, random_state=0)
    fitting, with_sample = (
        seconds(PEERS[name](replace(task, test=task.test[task.test["user"].isin(users[:count])])))
        for count in (10, 10 + sampled)
    )
    return {
        "seconds": fitting + max(with_sample - fitting, 0) * len(users) / sampled,
        "sampled": sampled,
    }


def main(name: str, folder: Path) -> None:
    settings = json.loads((folder / "task.json").read_bytes())
    tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
    scale = tuple(settings["scale"])
    task = Task(tables["train"], tables["test"], tables.get("items"), scale, settings["k"])
    if name not in PEERS:
        figures = measured(peerage_job(task, name, settings["device"]), task)
    elif 10 + (settings["sample"] or np.inf) < task.test["user"].nunique():
        figures = scaled(name, task, settings["sample"])
    else:
        figures = measured(PEERS[name](task), task)
    (folder / f"{name}.json").write_text(json.dumps({k: float(v) for k, v in figures.items()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
