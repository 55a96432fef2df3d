"""Logs of clicks and purchases, and files that mix rated and unrated rows."""

import pandas as pd
import pytest
from scipy.sparse import csr_array

import peerage
from peerage import PeerageError
from peerage.data.datasets.usual_splits import Auto
from peerage.data.splits import LeaveLast, NewUsers, PerUser, Temporal, validation_parts
from tests.samples import purchases

SHOP = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
1,85A,LANTERN,6,2010-12-01 08:26,2.55,17850.0
1,71,MUG,2,2010-12-01 08:26,3.39,17850.0
2,71,MUG,1,2010-12-02 09:00,3.39,
C3,22,BAG,-1,2010-12-03 10:00,1.00,13047.0
4,71,MUG,3,2010-12-04 11:00,3.39,17850.0
5,85A,LANTERN,1,2010-12-05 11:00,2.55,13047.0
"""


def pairs_of(ratings):
    return sorted(map(tuple, ratings.events.to_frame()[["user", "item"]].to_numpy().tolist()))


@pytest.mark.parametrize(
    "content", ["user,item\na,x\nb,y\nb,x\n", "a,x\nb,y\nb,x\n", "a,x,1\nb,y,1\nb,x,1\n"]
)
def test_case_a_log_with_no_rating_or_one_value_gives_lists_and_says_so(read, content):
    log = read(content)
    assert log.is_implicit and "taken as implicit feedback" in log.notes[-1]
    model = peerage.Learned().fit(log)
    assert model.recommend("a")["item"].tolist() == ["y"]
    with pytest.raises(PeerageError, match=r"implicit feedback.*use recommend"):
        model.predict("a", "y")


def test_case_an_unnamed_column_of_stars_is_never_taken_for_clicks(read):
    content = "user,item,bewertung_x\na,x,5\nb,y,1\nb,x,3\n"
    with pytest.raises(PeerageError, match=r"holds 1 to 5.*dataset.rating.*feedback=implicit"):
        read(content)
    assert read(content, feedback="implicit").is_implicit


def test_case_a_method_for_ratings_names_those_that_take_a_log(read):
    with pytest.raises(PeerageError, match=r"pga predicts ratings.*learned, popular, cooccurrence"):
        peerage.PGA().fit(read(SHOP))


def test_case_guests_and_returns_are_left_out_and_counted(read):
    log = read(SHOP)
    assert pairs_of(log) == [("13047", "85A"), ("17850", "71"), ("17850", "71"), ("17850", "85A")]
    assert "1 row(s) with no user" in log.notes[1] and "1 row(s) whose 'Quantity'" in log.notes[2]
    assert log.histories.amounts.tolist() == [1, 5, 6] and log.repeats
    assert peerage.Popular().fit(log).recommend(17850)["title"].tolist() == ["LANTERN", "MUG"]


def test_case_empty_rows_are_events_except_in_a_melted_matrix(read):
    melted = read("user,item,rating\na,x,5\na,y,\nb,x,\nb,y,2\n")
    assert pairs_of(melted) == [("a", "x"), ("b", "y")]
    assert read("user,item,rating\na,x,5\na,y,\nb,z,2\nc,x,1\n").n_events == 4


@pytest.mark.parametrize("method", [peerage.Learned, peerage.KNN, peerage.Cooccurrence])
def test_case_rows_with_no_rating_inform_the_list_and_stay_off_it(method, demo):
    frame = demo.to_frame()
    unrated = frame.assign(rating=frame["rating"].mask(frame["user"].isin(["1", "2"])))
    model = method().fit(unrated)
    lists = model.recommend(["1", "2", "nobody"]).groupby("user")["item"].agg(list)
    assert model.recommend(["1", "2"]).merge(frame).empty
    assert lists["1"] != lists["2"] and lists["1"] != lists["nobody"]


@pytest.mark.parametrize("split", [Temporal(), PerUser()])
def test_case_a_basket_stays_on_one_side_and_after_the_training_events(split):
    ((train, test),) = split.cut(peerage.Ratings.from_frame(purchases()))
    before, after = (part.to_frame().groupby("user")["timestamp"] for part in (train, test))
    assert not (before.max() >= after.min().reindex(before.max().index)).any()
    assert 0.15 < test.n_events / (train.n_events + test.n_events) < 0.3


def test_case_the_seed_picks_from_the_last_basket():
    frame = pd.DataFrame({"user": 1, "item": range(5), "time": [1, 9, 9, 9, 2]})
    folds = (next(LeaveLast().cut(peerage.Ratings.from_frame(frame), seed)) for seed in range(30))
    assert {fold.test.to_frame()["item"].item() for fold in folds} == {1, 2, 3}


def test_case_no_item_of_a_basket_comes_before_another():
    log = peerage.Ratings.from_frame(purchases())
    renamed = peerage.Ratings.from_frame(purchases().assign(item=lambda f: 99 - f["item"]))
    tables = []
    for each in (log, renamed):
        after = peerage.Learned().fit(each).state["tables"]["neighbors"]["after"]
        tables.append(after["values"].sum(dim=1).sort().values)
    assert tables[0].allclose(tables[1]) and tables[0].sum() > 0


def test_sequences_keep_their_order(read):
    log = read("7 c a b\n8 b a\n", "lines.txt", layout="sequences")
    ((train, test),) = LeaveLast().cut(log)
    assert pairs_of(test) == [("7", "b"), ("8", "a")] and train.n_events == 3
    with pytest.raises(PeerageError, match="sequences have only an order"):
        next(Temporal().cut(log))


def test_a_sparse_matrix_may_hold_play_counts():
    log = peerage.Ratings.from_sparse(csr_array([[3, 0], [1, 40]]), feedback="implicit")
    assert log.is_implicit and log.histories.amounts.tolist() == [3, 1, 40]


def test_new_users_come_with_their_earlier_events_and_nothing_of_theirs_trains(demo):
    ((train, test),) = NewUsers().cut(demo)
    trained, given, tested = (part.to_frame() for part in (train, test.profiles, test))
    assert set(tested["user"]) == set(given["user"]) == set(demo.user_ids) - set(trained["user"])
    assert (
        given.groupby("user")["timestamp"].max() < tested.groupby("user")["timestamp"].min()
    ).all()


def test_auto_goes_by_time_for_a_file_with_times_and_validation_follows_it(demo):
    own, untimed = (peerage.Ratings.from_frame(demo.to_frame().iloc[:, :n]) for n in (4, 3))
    assert [Auto().for_data(r).name for r in (demo, own, untimed)] == [
        "holdout",
        "per_user",
        "holdout",
    ]
    for ratings, by_time in ((demo, False), (own, True)):
        rest, cut = validation_parts(next(Auto().cut(ratings)).train, 0.1, seed=0)
        latest = rest.to_frame().groupby("user")["timestamp"].max()
        later = cut.to_frame()
        assert (later["timestamp"] > later["user"].map(latest)).all() == by_time


@pytest.mark.parametrize(
    ("name", "trained", "tested"), [("gowalla", 810_128, 217_242), ("beauty", 176_139, 22_363)]
)
def test_the_named_logs_have_their_usual_splits(real_data, name, trained, tested):
    ((train, test),) = Auto().cut(peerage.load_dataset(name))
    assert (train.n_events, test.n_events) == (trained, tested)


def test_online_retail_is_read_as_it_stands(real_data):
    log = peerage.read_ratings(real_data / "online-retail" / "online-retail.csv.gz")
    assert log.summary() == "397,924 events, 4,339 users, 3,665 items" and log.repeats


def test_events_are_put_in_time_order_on_both_sides_of_1970():
    times = [5.5, -3.0, 0.0, -1e9, 1e9, -0.0, -2.5]
    frame = pd.DataFrame({"user": 1, "item": range(7), "timestamp": times})
    own = peerage.Ratings.from_frame(frame).histories
    assert own.events.columns[own.in_time_order].tolist() == [3, 1, 6, 2, 5, 0, 4]
