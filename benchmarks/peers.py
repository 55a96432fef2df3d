"""The libraries that we are timed against.

Each function puts the data in its library's own form, off the clock, and returns the job to time:
fit, then predict every test pair in order. NaN stands for a pair that the library did not answer.
A job for lists is fitted off the clock, and returns a table of every user's top 10.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:  # Importing torch would count in the peers' memory.
    from peerage.data.ratings import Ratings

Job = Callable[[], np.ndarray | pd.DataFrame]


@dataclass(frozen=True)
class Task:
    """One split. Both tables have the columns user, item and rating; `train` may have timestamp."""

    train: pd.DataFrame
    test: pd.DataFrame
    items: pd.DataFrame | None
    scale: tuple[float, float]
    k: int

    @classmethod
    def of(cls, train: "Ratings", test: "Ratings", k: int) -> "Task":
        # The benchmarks' ids are whole numbers, which the peers handle fastest.
        types = {"user": int, "item": int, "rating": float}
        items = None if train.item_table is None else train.item_table.assign(item=train.item_ids)
        frames = train.to_frame().astype(types), test.to_frame().astype(types)[list(types)]
        return cls(*frames, items, train.scale, k)

    @property
    def triples(self) -> pd.DataFrame:
        return self.train[["user", "item", "rating"]]


def surprise_job(name: str, **settings: object) -> Callable[[Task], Job]:
    def prepare(task: Task) -> Job:
        import surprise

        # The factor models' defaults suit 1 to 5 stars, so other scales are mapped onto that.
        low, high = task.scale
        unit, shift = ((high - low) / 4, low - (high - low) / 4) if "SVD" in name else (1, 0)
        reader = surprise.Reader(rating_scale=((low - shift) / unit, (high - shift) / unit))
        triples = task.triples.assign(rating=(task.train["rating"] - shift) / unit)
        train = surprise.Dataset.load_from_df(triples, reader).build_full_trainset()
        test = list(task.test.itertuples(index=False, name=None))
        own = {"k": task.k} if name == "KNNWithMeans" else {}

        def job() -> np.ndarray:
            model = getattr(surprise, name)(verbose=False, **own, **settings)
            return np.array([answer.est for answer in model.fit(train).test(test)]) * unit + shift

        return job

    return prepare


LENSKIT_NAMES = {"user": "user_id", "item": "item_id"}


def lenskit_scorer(kind: str, task: Task) -> object:
    from lenskit.als import BiasedMFScorer
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    if kind == "mf":
        penalty = 0.1 * (task.scale[1] - task.scale[0]) / 4
        return BiasedMFScorer(embedding_size=50, epochs=15, regularization=penalty)
    return (UserKNNScorer if kind == "user" else ItemKNNScorer)(max_nbrs=task.k)


def lenskit_job(kind: str) -> Callable[[Task], Job]:
    def prepare(task: Task) -> Job:
        from lenskit import batch, predict
        from lenskit.data import ItemListCollection, from_interactions_df
        from lenskit.pipeline import predict_pipeline

        train = from_interactions_df(task.triples.rename(columns=LENSKIT_NAMES))
        pairs = task.test[list(LENSKIT_NAMES)].rename(columns=LENSKIT_NAMES)
        test, scorer = ItemListCollection.from_df(pairs, "user_id"), lenskit_scorer(kind, task)

        def job() -> np.ndarray:
            pipeline = predict_pipeline(scorer)
            pipeline.train(train)
            if kind == "item":
                # LensKit's batch runner fails on this scorer's lists, whose fields differ in type.
                lists = {key: predict(pipeline, key.user_id, items) for key, items in test.items()}
            else:
                lists = batch.predict(pipeline, test, n_jobs=os.cpu_count())
            parts = [(np.full(len(v), k.user_id), v.ids(), v.scores()) for k, v in lists.items()]
            columns = map(np.concatenate, zip(*parts, strict=True))
            scores = pd.DataFrame(dict(zip([*pairs, "score"], columns, strict=True)))
            return pairs.merge(scores, how="left", on=list(pairs))["score"].to_numpy()

        return job

    return prepare


def lenskit_lists(task: Task) -> Job:
    from lenskit import batch
    from lenskit.data import from_interactions_df
    from lenskit.pipeline import topn_pipeline

    train = from_interactions_df(task.triples.rename(columns=LENSKIT_NAMES))
    pipeline = topn_pipeline(lenskit_scorer("user", task))
    pipeline.train(train)
    return lambda: batch.recommend(pipeline, train.users.ids(), n=10, n_jobs=os.cpu_count()).to_df()


def myfm_job(task: Task) -> Job:
    """A Bayesian factorisation machine, with who rated what as features on both sides."""
    import myfm
    from scipy import sparse

    both = pd.concat([task.triples, task.test])
    (users, _), (items, _) = pd.factorize(both["user"]), pd.factorize(both["item"])
    train, test = slice(len(task.train)), slice(len(task.train), None)
    shape = users.max() + 1, items.max() + 1
    rated = sparse.csr_matrix((np.ones(len(task.train)), (users[train], items[train])), shape)
    tables = [
        sparse.hstack(
            [sparse.eye(m.shape[0]), sparse.diags(m.getnnz(1).clip(1) ** -0.5) @ m], "csr"
        )
        for m in (rated, rated.T.tocsr())
    ]
    blocks = [
        [
            myfm.RelationBlock(rows[part], table)
            for rows, table in zip((users, items), tables, strict=True)
        ]
        for part in (train, test)
    ]
    rank = 32 if len(task.train) > 500_000 and shape[1] > 1000 else 10

    def job() -> np.ndarray:
        model = myfm.MyFMRegressor(rank=rank)
        ratings, groups = task.train["rating"].to_numpy(), [*shape, *shape[::-1]]
        model.fit(None, ratings, X_rel=blocks[0], n_iter=200, group_shapes=groups)
        return model.predict(None, blocks[1], n_workers=os.cpu_count())

    return job


def cornac_knn(name: str, task: Task) -> Job:
    import cornac

    train = cornac.data.Dataset.from_uir(list(task.triples.itertuples(index=False, name=None)))
    users = task.test["user"].map(train.uid_map)
    items = task.test["item"].map(train.iid_map)
    known = (users.notna() & items.notna()).to_numpy()
    pairs = list(zip(users[known].astype(int), items[known].astype(int), strict=True))

    def job() -> np.ndarray:
        # Cornac drops to one thread when it is given a seed.
        model = getattr(cornac.models, name)(k=task.k, similarity="pearson", verbose=False).fit(
            train
        )
        predictions = np.full(len(known), np.nan)
        predictions[known] = [model.rate(user, item) for user, item in pairs]
        return predictions

    return job


PEERS: dict[str, Callable[[Task], Job]] = {
    "surprise": surprise_job("KNNWithMeans", sim_options={"name": "pearson"}),
    "lenskit": lenskit_job("user"),
    "cornac": partial(cornac_knn, "UserKNN"),
    "cornac_items": partial(cornac_knn, "ItemKNN"),
    "surprise_items": surprise_job(
        "KNNWithMeans", sim_options={"name": "pearson", "user_based": False}
    ),
    "surprise_svd": surprise_job("SVD", random_state=0),
    "surprise_svdpp": surprise_job("SVDpp", random_state=0, cache_ratings=True),
    "surprise_baseline": surprise_job(
        "KNNBaseline", sim_options={"name": "pearson_baseline", "user_based": False}
    ),
    "lenskit_items": lenskit_job("item"),
    "lenskit_mf": lenskit_job("mf"),
    "myfm": myfm_job,
    "lenskit_lists": lenskit_lists,
}
