"""Time one contender on one split, in a process of its own, and write its figures as JSON."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import PEERS, Job, Task


def peerage_job(task: Task, name: str, device: str) -> Job:
    import peerage
    from peerage.methods import method_class

    method = method_class(name.removesuffix("_lists"))
    settings = {"k": task.k} if name.startswith(("knn", "wga", "pga")) else {}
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


def main(name: str, folder: Path) -> None:
    settings = json.loads((folder / "task.json").read_bytes())
    tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
    scale = tuple(settings["scale"])
    task = Task(tables["train"], tables["test"], tables.get("items"), scale, settings["k"])
    job = PEERS[name](task) if name in PEERS else peerage_job(task, name, settings["device"])

    started = time.perf_counter()
    predictions = job()
    seconds = time.perf_counter() - started

    figures = {"seconds": seconds}
    if isinstance(predictions, np.ndarray):
        predictions = np.nan_to_num(predictions, nan=task.train["rating"].mean()).clip(*scale)
        errors = predictions - task.test["rating"].to_numpy()
        figures |= {"mae": np.abs(errors).mean(), "rmse": (errors**2).mean() ** 0.5}
    (folder / f"{name}.json").write_text(json.dumps({k: float(v) for k, v in figures.items()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
