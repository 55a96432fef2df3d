import pytest

import peerage
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate


@pytest.mark.parametrize("shape", [(2000, 3000, 40_000), (5000, 900, 6000), (40, 40, 400)])
def test_the_shape_is_met_exactly_and_reads_back_the_same(shape):
    ratings = long_tailed(*shape)
    assert (*(int(counts.count_nonzero()) for counts in ratings.counts), len(ratings)) == shape
    assert peerage.Ratings.from_frame(ratings.to_frame()).digest() == ratings.digest()


def test_a_seed_repeats_and_another_differs():
    first, again, other = (long_tailed(300, 300, 3000, seed).digest() for seed in (1, 1, 2))
    assert first == again != other


def test_both_tails_are_long_and_there_is_something_to_learn():
    ratings = long_tailed(2000, 3000, 100_000)
    for counts in ratings.counts:
        assert counts.sort().values[-len(counts) // 10 :].sum() > 0.35 * len(ratings)
    error = evaluate(peerage.KNN(), Holdout().cut(ratings)).means["rmse"]
    assert error < 0.95 * ratings.values.std()


@pytest.mark.parametrize("n_ratings", [50, 5000])
def test_an_impossible_shape_is_refused(cli, n_ratings):
    shape = ["dataset.n_users=100", "dataset.n_items=100", f"dataset.n_ratings={n_ratings}"]
    status, _, error = cli("train", "dataset=synthetic", *shape)
    assert status == 2 and "do not suit 100 users" in error
