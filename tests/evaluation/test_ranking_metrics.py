"""List metrics against trec_eval, and the significance test on equal rankers."""

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import torch

import peerage
from peerage.evaluation.metrics import ListQuality
from peerage.model.list_quality import list_quality
from peerage.report.significance import significance

THEIRS = {
    "ndcg": "ndcg_cut",
    "precision": "P",
    "recall": "recall",
    "hit_rate": "success",
    "map": "map_cut",
}


@pytest.mark.parametrize("cutoff", [1, 5, 20])
@pytest.mark.parametrize("seed", range(3))
def test_every_metric_matches_trec_eval_with_ties_short_lists_and_nothing_relevant(seed, cutoff):
    random, train, test, lists = np.random.default_rng(seed), [], [], []
    for user in map(str, range(60)):
        items = random.permutation([f"i{n:02}" for n in range(30)])
        train += [(user, item, random.integers(1, 6)) for item in items[:4]]
        test += [(user, item, random.integers(1, 6)) for item in items[4 : random.integers(5, 14)]]
        listed = random.choice(items[4:], random.integers(1, 25), replace=False)
        # trec_eval puts the later id first among ties, and we keep the order of the rows.
        lists += [(user, item, random.integers(4)) for item in sorted(listed, reverse=True)]
    train, test = (pd.DataFrame(rows, columns=["user", "item", "rating"]) for rows in (train, test))
    lists = pd.DataFrame(lists, columns=["user", "item", "score"])

    def nested(frame, column):
        return {
            user: dict(zip(own["item"], own[column].tolist(), strict=True))
            for user, own in frame.groupby("user")
        }

    liked = nested(test[test["rating"] >= 4], "rating")
    qrels = {user: dict.fromkeys(items, 1) for user, items in liked.items()}
    first = lists.sort_values("score", ascending=False, kind="stable").groupby("user").head(cutoff)
    names = {f"{name}.{cutoff}" for name in THEIRS.values()}
    expected = pd.DataFrame(
        pytrec_eval.RelevanceEvaluator(qrels, names).evaluate(
            nested(lists.astype({"score": float}), "score")
        )
    ).T
    ranks = pytrec_eval.RelevanceEvaluator(qrels, {"recip_rank"}).evaluate(
        nested(first.astype({"score": float}), "score")
    )
    expected = expected.rename(
        columns={f"{theirs}_{cutoff}": ours for ours, theirs in THEIRS.items()}
    )
    expected["mrr"] = pd.DataFrame(ranks).T["recip_rank"]

    found = peerage.score(train, test, lists=lists, cutoffs=[cutoff], per_user=True).set_index(
        "user"
    )
    means = peerage.score(train, test, lists=lists, cutoffs=[cutoff])
    assert 20 < len(found) == len(expected) < 60
    for name, values in expected.items():
        np.testing.assert_allclose(
            found.loc[values.index, f"{name}_at_{cutoff}"], values, atol=1e-9
        )
        assert means[f"{name}_at_{cutoff}"] == pytest.approx(values.mean())


def test_novelty_popularity_bias_and_coverage_by_hand():
    train = pd.DataFrame({"user": [*"abcd", "a", "b", "a"], "item": [*"xxxx", "y", "y", "z"]})
    lists = pd.DataFrame({"user": "d", "item": ["y", "z"], "rank": [1, 2]})
    found = peerage.score(train, pd.DataFrame({"user": ["d"], "item": ["z"]}), lists=lists)
    assert found["novelty_at_10"] == pytest.approx((1 + 2) / 2)
    assert found["popularity_bias_at_10"] == pytest.approx(1.5 / ((16 + 4 + 1) / 7))
    assert found["coverage_at_10"] == pytest.approx(2 / 3)


def test_the_torchmetrics_class_passes_over_users_with_nothing_relevant():
    metric = ListQuality(cutoff=2)
    metric.update(torch.tensor([[False, True], [False, False]]), torch.tensor([2, 0]))
    assert metric.compute()["mrr"] == 0.5 and metric.compute()["map"] == 0.25


@pytest.mark.parametrize(("rankers", "is_best"), [(2, True), (5, True), (5, False)])
def test_equal_rankers_raise_about_5_percent_false_alarms(rankers, is_best):
    random, alarms = np.random.default_rng(0), []
    for _ in range(600):
        chances = random.beta(1, 8, (200, 1)) / np.arange(1, 11) ** 0.5
        hits = torch.from_numpy(random.random((rankers, 200, 10)) < chances)
        ndcg = np.stack([list_quality(own, torch.full([200], 10))["ndcg"] for own in hits])
        against = ndcg.sum(axis=1).argmax() if is_best else 0
        alarms.append(
            np.nanmin(significance(ndcg, np.ones(200), against, 200, is_best=is_best).p) <= 0.05
        )
    assert 0.025 <= np.mean(alarms) <= 0.075
