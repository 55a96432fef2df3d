"""The libraries that we are timed against.

Each function puts the data in its library's own form, off the clock, and returns the job to time:
fit, then predict every test pair in order. NaN stands for a pair that the library did not answer.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

Job = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Task:
    """One split. Both tables have the columns user, item and rating; `train` may have timestamp."""

    train: pd.DataFrame
    test: pd.DataFrame
    items: pd.DataFrame | None
    scale: tuple[float, float]
    k: int

    @property
    def triples(self) -> pd.DataFrame:
        return self.train[["user", "item", "rating"]]


def surprise_knn(task: Task) -> Job:
    import surprise

    reader = surprise.Reader(rating_scale=task.scale)
    train = surprise.Dataset.load_from_df(task.triples, reader).build_full_trainset()
    test = list(task.test.itertuples(index=False, name=None))

    def job() -> np.ndarray:
        model = surprise.KNNWithMeans(k=task.k, sim_options={"name": "pearson"}, verbose=False)
        return np.array([answer.est for answer in model.fit(train).test(test)])

    return job


def lenskit_knn(task: Task) -> Job:
    from lenskit import batch
    from lenskit.data import ItemListCollection, from_interactions_df
    from lenskit.knn import UserKNNScorer
    from lenskit.pipeline import predict_pipeline

    names = {"user": "user_id", "item": "item_id"}
    train = from_interactions_df(task.triples.rename(columns=names))
    pairs = task.test[list(names)].rename(columns=names)
    test = ItemListCollection.from_df(pairs, "user_id")

    def job() -> np.ndarray:
        pipeline = predict_pipeline(UserKNNScorer(max_nbrs=task.k))
        pipeline.train(train)
        scores = batch.predict(pipeline, test, n_jobs=os.cpu_count()).to_df()
        return pairs.merge(scores, how="left", on=list(names.values()))["score"].to_numpy()

    return job


def cornac_knn(task: Task) -> Job:
    import cornac

    train = cornac.data.Dataset.from_uir(list(task.triples.itertuples(index=False, name=None)))
    users = task.test["user"].map(train.uid_map)
    items = task.test["item"].map(train.iid_map)
    known = (users.notna() & items.notna()).to_numpy()
    pairs = list(zip(users[known].astype(int), items[known].astype(int), strict=True))

    def job() -> np.ndarray:
        # Cornac drops to one thread when it is given a seed.
        model = cornac.models.UserKNN(k=task.k, similarity="pearson", verbose=False).fit(train)
        predictions = np.full(len(known), np.nan)
        predictions[known] = [model.rate(user, item) for user, item in pairs]
        return predictions

    return job


PEERS: dict[str, Callable[[Task], Job]] = {
    "surprise": surprise_knn,
    "lenskit": lenskit_knn,
    "cornac": cornac_knn,
}
