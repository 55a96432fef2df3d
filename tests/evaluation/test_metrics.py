from itertools import combinations
from statistics import mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.splits import Holdout
from peerage.evaluation import metrics
from peerage.evaluation.protocol import evaluate
from tests.samples import profiles_of

lists_of_three = st.lists(st.lists(st.integers(0, 7), max_size=3, unique=True), min_size=2)


def in_two_batches(metric, *inputs):
    for part in (slice(1), slice(1, None)):
        metric.update(*(torch.tensor(values)[part] for values in inputs))
    return metric.compute()


def jaccard(a, b):
    return len({*a} & {*b}) / max(len({*a, *b}), 1)


@given(lists_of_three)
def test_list_metrics_match_plain_loops(lists):
    padded, weights = [row + [-1] * (3 - len(row)) for row in lists], torch.arange(1, 9)
    pairs, listed = list(combinations(lists, 2)), {item for row in lists for item in row}
    for metric, expected in [
        (metrics.ItemCoverage(weights), sum(item + 1 for item in listed) / 36),
        (metrics.UserCoverage(), mean(len(row) == 3 for row in lists)),
        (metrics.Diversity(), mean(1 - len({*a} & {*b}) / 3 for a, b in pairs)),
        (metrics.NeighborhoodOverlap(), mean(jaccard(*pair) for pair in pairs)),
    ]:
        assert in_two_batches(metric, padded).item() == pytest.approx(expected)


def test_rating_metrics_match_figures_worked_by_hand():
    assert in_two_batches(metrics.MAEPerUser(), [1.0, 2, 5], [2.0, 5, 4], [9, 9, 4]) == 1.5
    assert in_two_batches(metrics.MissRate(), [True, False, True, True]) == 0.25
    scores = in_two_batches(metrics.PrecisionRecall(), [True, True, False], [True, False, False])
    assert (scores["precision"], scores["recall"]) == (0.5, 1)
    features = [[[1.0], [9.0]], [[2.0], [6.0]]]
    assert in_two_batches(metrics.MeanFeatures(), features, [[0, -1], [3, 0]]) == 3


@pytest.mark.parametrize("method", ["Bias", "KNN", "PGA", "SU"])
def test_a_run_measures_what_the_public_model_gives(method):
    ((train, test),) = folds = list(Holdout().cut(demo(n_users=30, n_items=40)))
    model = getattr(peerage, method)(**{} if method == "Bias" else {"k": 4})
    evaluation, profiles = evaluate(model, folds, list_lengths=[3]), profiles_of(train)
    means = {user: mean(rated.values()) for user, rated in profiles.items()}
    items, lists = sorted({item for rated in profiles.values() for item in rated}), []
    for user, rated in profiles.items():
        rows = model.predict(user, [item for item in items if item not in rated])
        rows = rows[rows["prediction"] > means[user] + 1e-6]
        lists.append(rows.sort_values("prediction", ascending=False, kind="stable")["item"][:3])
    rows = evaluation.predictions
    usual = rows["user"].map(means).fillna(train.values.mean().item())
    offered, liked = rows["prediction"] > usual + 1e-6, rows["rating"] > usual
    expected = {
        "item_coverage_at_3": len({item for row in lists for item in row}) / len(items),
        "diversity_at_3": mean(1 - len({*a} & {*b}) / 3 for a, b in combinations(lists, 2)),
        "mae_per_user": (rows["rating"] - rows["prediction"])
        .abs()
        .groupby(rows["user"])
        .mean()
        .mean(),
        "miss_rate": (rows["source"] != "method").sum() / len(test),
        "precision_user_mean": liked[offered].mean(),
        "recall_user_mean": offered[liked].mean(),
    }
    if method != "Bias":
        groups = [model.experts(user)["expert"] for user in profiles]
        expected["neighborhood_overlap"] = mean(jaccard(*pair) for pair in combinations(groups, 2))
    assert {name: evaluation.means[name] for name in expected} == pytest.approx(expected)
