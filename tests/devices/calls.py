"""Every public call of a model, as plain numbers that can be compared between devices."""

import pandas as pd

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate
from peerage.methods.base import HasNeighborhoods
from tests.samples import purchases

UPDATED = ["learned", "popular", "cooccurrence", "ease", "ials", "bias", "mf", "knn", "wga", "pga"]
RATINGS = peerage.with_users(
    demo(n_users=90, n_items=50), pd.DataFrame({"user": range(92), "club": [*"abcd"] * 23})
)
((TRAIN, TEST),) = FOLDS = list(Holdout().cut(RATINGS))
LOG = peerage.Ratings.from_frame(purchases())


def fit_and_measure(model):
    means = evaluate(model, FOLDS, ranking=True, list_lengths=[5], audit=True).means
    return {name: value for name, value in means.items() if not name.endswith("seconds")}


def answers_on_a_log(model):
    model.fit(
        peerage.with_items(LOG, pd.DataFrame({"item": range(70), "aisle": [*"abcdefg"] * 10}))
    )
    frames = {
        "everyone": model.recommend(n=3),
        "controls": model.recommend(1, 30, where={"aisle": [*"abc"]}, exclude=[1], offset=1),
        "varied": model.recommend(profile=[1, 65], diversity=0.3),
        "explain": model.explain(1, 2),
        "similar": model.similar_items([1, 65], diversity=0.3),
    }
    return {name: len(frame) for name, frame in frames.items()} | {
        "own department": (frames["everyone"].eval("user % 3 == item % 3")).mean()
    }


def answers_after_an_update(model):
    """A new user, a new item and a changed rating; and then one user fewer."""
    first = TRAIN.to_frame().iloc[0]
    rows = [("new", "1", 5), ("new", "extra", 1), ("2", "extra", 4), (first.user, first["item"], 1)]
    model.update(rows)
    model.forget(["3"])
    return model.recommend(["new", "2"], 5)["score"].tolist()


def every_answer(model):
    pairs, people = TEST.to_frame(), TEST.to_frame()[:30].assign(rating=2.5)
    own = pd.DataFrame({"user": [1, 1, 2], "item": [3, 4, 5]})
    frames = {
        "everyone": model.recommend(n=3),
        "some": model.recommend([1, "new"], n=15, candidates=range(1, 40)),
        "own candidates": model.recommend(candidates=own, allow_rated=True),
        "profile": model.recommend(profile={1: 5, 2: 1, "?": 3}),
        "known profiles": model.recommend(profile=people),
        "attributes": model.recommend(attributes={"club": "a"}),
        "because": model.because(1, 2),
        "similar items": model.similar_items([1, 2]),
        "similar users": model.similar_users(n=2),
    }
    if model.method.predicts_ratings:
        frames["predict"] = model.predict(pairs, times=pairs["timestamp"])
        frames["unknown"] = model.predict(["new", 1], [1, "new"])
        frames["by rating"] = model.recommend(1, order="rating")
        frames["explain"] = model.explain(1, 2)
    if isinstance(model.fitted.predictor, HasNeighborhoods):
        frames["experts"] = model.experts(1)
    if isinstance(model, peerage.PE):
        frames["svm"] = model.svm_weights().to_frame()
    return {
        name: frame.select_dtypes("number").fillna(0).to_numpy().tolist()
        for name, frame in frames.items()
    }
