import pytest
from sklearn import metrics

import peerage
from peerage.data.splits import KFold
from peerage.evaluation.protocol import evaluate


def test_scores_match_scikit_learn_fold_by_fold(demo):
    evaluation = evaluate(peerage.KNN(), KFold(folds=3).cut(demo))
    assert len(evaluation.predictions) == len(demo)
    for fold, rows in evaluation.predictions.groupby("fold"):
        truth, predicted = rows["rating"], rows["prediction"]
        expected = {
            "mae": metrics.mean_absolute_error(truth, predicted),
            "mse": metrics.mean_squared_error(truth, predicted),
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "precision": metrics.precision_score(truth >= 4, predicted >= 4),
            "recall": metrics.recall_score(truth >= 4, predicted >= 4),
            "f1": metrics.f1_score(truth >= 4, predicted >= 4),
        }
        assert {name: evaluation.folds[fold][name] for name in expected} == pytest.approx(expected)
    assert evaluation.means["f1"] == pytest.approx(sum(f["f1"] for f in evaluation.folds) / 3)
