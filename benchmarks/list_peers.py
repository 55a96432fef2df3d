"""Time one contender's fit, and its lists for every user, in a process of its own.

Each function puts the events in its library's own form, off the clock, and returns the job to time.
Users and items are numbered from 0. This file imports nothing else of ours, so that a peer can run
it in an environment of its own.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

# Fits, and returns a table of user, rank and item.
Job = Callable[[], pd.DataFrame]


def table_of(users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
    count, n = items.shape
    ranks = np.tile(np.arange(1, n + 1), count)
    return pd.DataFrame({"user": users.repeat(n), "rank": ranks, "item": items.ravel()})


def peerage_job(name: str, events: pd.DataFrame, task: dict) -> Job:
    import peerage
    import peerage.training.loop  # Everyone's imports are off the clock.
    from benchmarks.lists import fold_of
    from peerage.methods import method_class

    name, *settings = name.split(",")
    method = method_class(name)(**dict(setting.split("=") for setting in settings))
    model = peerage.Model(method, device=task["device"])
    train = fold_of(task["dataset"]).train
    return lambda: model.fit(train).recommend(n=task["n"])


def implicit_job(factors: int | None, events: pd.DataFrame, task: dict) -> Job:
    """ALS with so many factors, or the cosine item kNN."""
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import CosineRecommender
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # As implicit's docs ask.
    pairs = events[["user", "item"]].drop_duplicates()
    ones = np.ones(len(pairs), np.float32 if factors else np.float64)
    matrix = csr_matrix((ones, (pairs["user"], pairs["item"])))
    users = np.arange(matrix.shape[0])

    def job() -> pd.DataFrame:
        model = CosineRecommender(K=100)
        if factors:
            model = AlternatingLeastSquares(factors, regularization=30, alpha=20, random_state=0)
        model.fit(matrix, show_progress=False)
        return table_of(users, model.recommend(users, matrix, N=task["n"])[0])

    return job


def skrecsys_job(events: pd.DataFrame, task: dict) -> Job:
    from skrecsys.recommendation import ItemKNNRecommender

    pairs, users = events[["user", "item"]].to_numpy(), events["user"].unique()

    def job() -> pd.DataFrame:
        model = ItemKNNRecommender().fit(pairs)
        return table_of(users, model.recommend(users, n_recommendations=task["n"])[0])

    return job


def sasrec_job(events: pd.DataFrame, task: dict) -> Job:
    """RecTools' defaults, for whole epochs until `least_seconds` have passed."""
    from pytorch_lightning import Callback, Trainer, seed_everything
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    names = {"user": "user_id", "item": "item_id"}
    times = pd.to_datetime(events["timestamp"], unit="s")
    dataset = Dataset.construct(
        events[list(names)].rename(columns=names).assign(datetime=times, weight=1)
    )

    def job() -> pd.DataFrame:
        deadline = time.perf_counter() + task["least_seconds"]

        class Stop(Callback):
            def on_train_epoch_end(self, trainer: Trainer, module: object) -> None:
                trainer.should_stop = time.perf_counter() > deadline

        def trainer() -> Trainer:
            quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
            return Trainer(accelerator="cpu", max_epochs=-1, callbacks=[Stop()], **quiet)

        seed_everything(0)
        # The short window suits Beauty's histories, and makes an epoch several times quicker.
        model = SASRecModel(session_max_len=20, get_trainer_func=trainer).fit(dataset)
        users = events["user"].unique()
        lists = model.recommend(users, dataset, task["n"], True, on_unsupported_targets="ignore")
        return lists.rename(columns={theirs: ours for ours, theirs in names.items()})

    return job


PEERS = {
    "implicit_als_256": partial(implicit_job, 256),
    "implicit_als_64": partial(implicit_job, 64),
    "implicit_knn": partial(implicit_job, None),
    "skrecsys_knn": skrecsys_job,
    "rectools_sasrec": sasrec_job,
}


def main(name: str, folder: Path) -> None:
    task = json.loads((folder / "task.json").read_bytes())
    job = PEERS.get(name, partial(peerage_job, name))(
        pd.read_parquet(folder / "train.parquet"), task
    )
    started = time.perf_counter()
    lists = job()
    (folder / "seconds.json").write_text(json.dumps(time.perf_counter() - started))
    lists[["user", "rank", "item"]].to_parquet(folder / "lists.parquet")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
