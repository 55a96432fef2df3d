import pandas as pd
import pytest

from peerage import PeerageError
from peerage.data import splits
from tests.samples import ratings_of


def pairs(ratings):
    return set(zip(ratings.users.tolist(), ratings.items.tolist(), strict=True))


@pytest.mark.parametrize(
    "split", [splits.Holdout(repeats=2), splits.KFold(), splits.Temporal(), splits.LeaveLast(n=3)]
)
def test_every_rating_is_on_exactly_one_side(demo, split):
    for train, test in split.cut(demo):
        assert pairs(train) | pairs(test) == pairs(demo)
        assert len(train) + len(test) == len(demo)


def test_holdout_has_the_asked_size_and_follows_the_seed(demo):
    def tested(seed):
        return [pairs(test) for _, test in splits.Holdout(repeats=2).cut(demo, seed)]

    assert len(tested(0)[0]) == round(0.2 * len(demo))
    assert tested(0) == tested(0) != tested(1)
    assert tested(0)[0] != tested(0)[1]


def test_kfold_tests_every_rating_once(demo):
    tested = [pair for _, test in splits.KFold().cut(demo) for pair in pairs(test)]
    assert sorted(tested) == sorted(pairs(demo))


def test_temporal_trains_on_the_past(demo):
    ((train, test),) = splits.Temporal().cut(demo)
    assert train.timestamps.max() < test.timestamps.min()
    assert len(test) == pytest.approx(0.2 * len(demo), abs=2)


def test_leave_last_tests_each_users_latest(demo):
    frame = demo.to_frame().sort_values("timestamp", kind="stable")
    enough = frame.groupby("user")["item"].transform("size") > 9
    expected = frame[enough].groupby("user").tail(9).sort_index().reset_index(drop=True)
    ((_, test),) = splits.LeaveLast(n=9).cut(demo)
    assert not enough.all()
    pd.testing.assert_frame_equal(test.to_frame(), expected)


def test_dropping_months_thins_the_training_part_only(demo):
    ((train, test),) = splits.Holdout().cut(demo)
    ((thinned, same_test),) = splits.Holdout(drop_last_months=14).cut(demo)
    dates = pd.to_datetime(train.timestamps.numpy(), unit="s")
    assert 0 < len(thinned) == (dates <= dates.max() - pd.DateOffset(months=14)).sum() < len(train)
    assert pairs(same_test) == pairs(test)


def test_keep_draws_nested_samples(demo):
    small, large = (next(splits.NoTest(keep=keep).cut(demo)).train for keep in (500, 900))
    assert len(small) == 500 and pairs(small) < pairs(large)


def test_case_a_test_file_that_repeats_training_pairs_is_refused(tmp_path):
    (tmp_path / "test.csv").write_text("user,item,rating\na,x,3\na,z,2\nb,x,1\nc,y,4\n")
    ratings = ratings_of({"a": {"x": 1, "y": 2}, "b": {"x": 5}})
    with pytest.raises(PeerageError, match="repeats 2 "):
        list(splits.Given(test=str(tmp_path / "test.csv")).cut(ratings))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (splits.Temporal(), "needs timestamps"),
        (splits.KFold(), "more than the 2 ratings"),
        (splits.Holdout(), "no test ratings"),
        (splits.Given(), "split.test=FILE"),
    ],
)
def test_an_impossible_split_says_why(split, message):
    with pytest.raises(PeerageError, match=message):
        list(split.cut(ratings_of({"a": {"x": 1, "y": 2}})))
