"""`update` and `forget`."""

import threading
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import peerage
from peerage.core.errors import NeedsRefit
from peerage.data.datasets.demo import demo
from peerage.estimators import estimator_class
from peerage.methods import METHODS
from tests.devices.calls import UPDATED
from tests.samples import purchases

RATINGS = demo(n_users=120, n_items=60)
FRAME, ITEMS = RATINGS.to_frame(), RATINGS.item_table.assign(item=RATINGS.item_ids)
LATER = FRAME["user"].isin(["7", "70"]) | FRAME["item"].isin(["3", "33"]) | (FRAME.index % 9 == 0)


def fitted(name, frame, settings=None):
    described = peerage.with_items(frame, ITEMS[ITEMS["item"].isin(frame["item"])])
    return estimator_class(name)(**(settings or {}).get(name, {}), device="cpu").fit(described)


def events_of(model):
    frame = model.ratings.to_frame().astype({"user": str, "item": str})
    return frame.sort_values(list(frame), ignore_index=True)


@pytest.mark.parametrize("name", UPDATED)
def test_an_update_takes_in_new_users_and_items_once_and_is_saved(name, quick_settings, tmp_path):
    model = fitted(name, FRAME[~LATER], quick_settings)
    earlier, old_lists = peerage.Model.around(model.fitted, None), model.recommend(n=3)
    report = model.update(FRAME[LATER], items=ITEMS[ITEMS["item"].isin(["3", "33"])])
    assert report == (LATER.sum(), 2, 2, LATER.sum(), False)
    pd.testing.assert_frame_equal(events_of(model), events_of(fitted("bias", FRAME)))
    lists = model.recommend(n=60)
    assert not lists["source"].str.contains("unknown").any() and {"3", "33"} <= set(lists["item"])
    assert lists.merge(FRAME).empty and np.isfinite(lists["score"]).all()
    pd.testing.assert_frame_equal(earlier.recommend(n=3), old_lists)

    state = model.fitted
    assert model.update(FRAME).events == 0 and model.fitted is state
    model.save(tmp_path / "model")
    loaded = peerage.load(tmp_path / "model", device="cpu")
    pd.testing.assert_frame_equal(loaded.recommend(n=60), lists)
    assert loaded.update([]).events_since_fit == LATER.sum()


@pytest.mark.parametrize("name", ["bias", "knn", "cooccurrence", "ease"])
def test_an_update_equals_a_refit_where_nothing_is_learned(name):
    model = fitted(name, FRAME[~LATER])
    model.update(FRAME[LATER])
    found, expected = (
        each.recommend(n=60).set_index(["user", "item"]).sort_index().iloc[:, 1:-2]
        for each in (model, fitted(name, FRAME))
    )
    # Ties among neighbours go to the lower index, which a new user does not have.
    assert np.isclose(found.iloc[:, -1], expected.iloc[:, -1], atol=1e-3).mean() > 0.95


@pytest.mark.parametrize("name", ["learned", "mf", "pga"])
def test_an_update_gets_most_of_a_refits_gain(name, demo):
    train, test = (part.to_frame() for part in next(peerage.Holdout().cut(demo)))
    later = (train["user"].astype(int) % 10 == 0) | (train["item"].astype(int) % 10 == 0)

    def error(model):
        return (model.predict(test[["user", "item"]])["prediction"] - test["rating"]).std()

    model = estimator_class(name)().fit(train[~later])
    before, _ = error(model), model.update(train[later])
    assert before - error(model) > 0.8 * (before - error(estimator_class(name)().fit(train))) > 0


def test_learned_weights_are_kept():
    model = fitted("pga", FRAME[~LATER])
    before = pd.Series(model.state["weights"], model.ratings.user_ids)
    model.update(FRAME[LATER])
    model.forget(["1", "nobody"])
    after = pd.Series(model.state["weights"], model.ratings.user_ids)
    assert after.drop(["7", "70"]).equals(before.drop("1")) and before.nunique() > 1
    assert after["7"] == model.state["shared_weight"]


def test_mf_predicts_as_it_did_for_pairs_that_nothing_touched(quick_settings):
    model = fitted("mf", FRAME, quick_settings)
    before = model.predict(FRAME)["prediction"]
    model.update([(f"new {n}", "new", 1) for n in range(500)])
    np.testing.assert_allclose(model.predict(FRAME)["prediction"], before, atol=1e-4)


@pytest.mark.parametrize("name", sorted(METHODS.keys() - set(UPDATED)))
def test_any_other_method_says_that_it_needs_a_refit(name, quick_settings):
    model = estimator_class(name)(**quick_settings.get(name, {})).fit(demo(n_users=40, n_items=30))
    before = model.fitted
    for change in (lambda: model.update([("new", "1", 3)]), lambda: model.forget("1")):
        with pytest.raises(NeedsRefit, match="needs a refit"):
            change()
    assert model.fitted is before


EVENT = st.tuples(
    st.sampled_from("abc"),
    st.sampled_from("xy"),
    st.sampled_from([1.0, 2.0, 5.0, None]),
    st.sampled_from([1e9, 2e9, None]),
)


@given(st.lists(EVENT, max_size=6), st.booleans())
def test_events_follow_a_plain_model_of_the_rules(events, timed):
    start = [
        ("a", "x", 1.0, 1.5e9),
        ("b", "x", 5.0, 1e9),
        ("b", "y", None, 2e9),
        ("d", "z", 2, 1e9),
    ]
    columns = ["user", "item", "rating", "timestamp"]
    model = peerage.Bias(ranker=None).fit(pd.DataFrame(start, columns=columns).iloc[:, : 3 + timed])
    rated = {row[:2]: row[2:] for row in start if row[2]}
    unrated = {("b", "y", 2e9)}
    for user, item, rating, time in events:
        frame = pd.DataFrame([(user, item, rating, time)], columns=columns).dropna(axis=1)
        model.update(frame)
        assert model.update(frame).events == 0
        time, old = time if timed else None, rated.get((user, item), (None, 0))
        had = {(*pair, own[1]) for pair, own in rated.items()} | unrated
        if rating is None:
            if not any(each[:2] == (user, item) and time in (None, each[2]) for each in had):
                unrated.add((user, item, time or 2e9))
        elif (time or 2e9) >= old[1] and (time or rating != old[0]):
            rated[user, item] = rating, time or 2e9
    found = model.ratings.to_frame().set_index(["user", "item"])["rating"].to_dict()
    assert found == {pair: own[0] for pair, own in rated.items()}
    assert len(model.ratings.unrated) == len(unrated)


@pytest.mark.parametrize("name", ["learned", "ials", "cooccurrence"])
def test_a_log_takes_repeats_weights_and_a_new_bestseller(name):
    log = purchases()
    model = estimator_class(name)().fit(log)
    day = log["date"].max() + pd.Timedelta(days=1)
    week = pd.DataFrame({"user": range(0, 150, 3), "item": 999, "quantity": 2, "date": day})
    assert model.update(pd.concat([week[1:], week[1:], log[:50]])).events == 49
    listed = model.recommend(0, 20)["item"]
    assert 999 in listed.tolist() and listed.dtype == log["item"].dtype


def test_a_new_event_comes_last_in_a_sequence(tmp_path):
    (tmp_path / "log.txt").write_text("u a b c\nv b c\n")
    model = peerage.Popular().fit(peerage.read_ratings(tmp_path / "log.txt", layout="sequences"))
    assert [model.update([("v", "z"), ("v", "a")]).events for _ in range(2)] == [2, 0]
    own = model.ratings.to_frame().query("user == 'v'").sort_values("timestamp")
    assert own["item"].tolist() == list("bcza")


def test_new_metadata_reaches_filters_titles_and_predictions(quick_settings):
    model = fitted("learned", FRAME, quick_settings)
    model.recommend("1")
    twin = ITEMS[ITEMS["item"] == "5"].assign(item="new")
    model.update(items=twin)
    model.update(items=pd.DataFrame({"item": ["new"], "shelf": ["top"]}))
    assert model.recommend("1", where={"shelf": "top"})["item"].tolist() == ["new"]
    assert model.predict("1", "new")["source"].item() == "method"
    assert model.title("new") == model.title("5")


@pytest.mark.parametrize("name", UPDATED)
def test_forgetting_leaves_no_trace_of_the_id_and_changes_nobody_elses_rows(
    name, quick_settings, tmp_path
):
    secret = uuid.UUID(int=12345)
    frame = FRAME.assign(user=[secret if user == "2" else user for user in FRAME["user"]])
    model = fitted(name, frame, quick_settings)
    model.withhold(
        peerage.Ratings.from_frame(pd.DataFrame({"user": "90", "item": list("12345678")}))
    )
    before = model.recommend(["90"], 5)
    assert [model.forget([secret, "nobody"]) for _ in range(2)] == [1, 0]
    assert len(model.ratings) == (FRAME["user"] != "2").sum()
    assert set(model.recommend([secret])["source"]) == {"fallback:unknown_user"}
    after = model.recommend(["90"], 60)["item"]
    assert set(before["item"][:3]) <= set(after[:10]) and not after.isin(list("12345678")).any()
    model.save(tmp_path / "model")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    assert b"3039" + b'"' not in saved and b'"90"' in saved


def test_bad_events_change_nothing():
    model = fitted("bias", FRAME)
    before = model.fitted
    for events, words in (
        ([("1", "1", 3), ("1", "2", 50)], "scale"),
        (pd.DataFrame({"x": [1]}), "user"),
    ):
        with pytest.raises(peerage.PeerageError, match=words):
            model.update(events)
    with pytest.raises(peerage.PeerageError, match="nothing left"):
        model.forget(FRAME["user"])
    assert model.fitted is before


def test_a_refit_of_the_updated_ratings_is_that_of_the_same_file():
    model = fitted("pga", FRAME[~LATER])
    assert model.update(FRAME[LATER]).refit_due is False
    assert model.update([(f"n{n}", "1", 3) for n in range(len(FRAME) // 10)]).refit_due
    again, fresh = (peerage.PGA().fit(each) for each in (model.ratings, model.ratings.to_frame()))
    assert torch.equal(again.state["weights"], fresh.state["weights"])


def test_threads_get_answers_during_updates_and_no_update_is_lost():
    model, failures = fitted("knn", FRAME), []

    def work(name):
        try:
            for n in range(5):
                model.update([(f"{name}{n}", f"{name}{n}", 4), (f"{name}{n}", "1", 2)])
                assert len(model.recommend("1", exclude=["2"])) == 10
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert not failures and len(model.ratings) == len(FRAME) + 30


def test_a_released_model_can_be_updated():
    model = peerage.load(Path(__file__).parent / "saved" / "format-1" / "learned")
    model.update([("new", model.ratings.item_ids[0], 4), ("new", "new item", 4)])
    assert set(model.recommend("new", 3)["source"]) == {"method"}


def test_the_command(cli):
    FRAME[~LATER].rename(columns={"user": "member"}).to_csv("first.csv", index=False)
    later = FRAME[LATER].rename(columns={"user": "member"})
    later.to_csv("later.csv", index=False, sep=";")
    cli(
        "train",
        "method=knn",
        "dataset=file",
        "dataset.path=first.csv",
        "dataset.user=member",
        "hydra.run.dir=run",
    )
    status, _, err = cli(
        "update", "model=run/model", "data=later.csv", "out=copy", "dataset.separator=;"
    )
    assert status == 0 and f"Added {LATER.sum()} event(s), 2 user(s) and 2 item(s)" in err
    assert [len(peerage.load(m).ratings) for m in ("run/model", "copy")] == [
        (~LATER).sum(),
        len(FRAME),
    ]
    assert "Removed 2 of 3" in cli("update", "model=copy", "forget=[7,70,nobody]")[2]
    assert "7" not in peerage.load("copy").ratings.user_ids
    assert "overwrite an input" in cli("recommend", "model=copy", "out=later.csv")[2]
    assert "did not write" in cli("update", "model=copy", "data=later.csv", "out=run")[2]
