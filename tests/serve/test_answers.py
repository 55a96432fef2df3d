"""A real server's answers are the library's."""

import json

import pandas as pd
import pytest

import peerage
from tests.samples import purchases
from tests.serve.waiting import wait_until

OPTIONS = [
    {},
    {"n": 3, "offset": 2, "allow_rated": True},
    {"where": {"genres": ["Comedy", "Drama"]}, "exclude": ["1", 2]},
    {"diversity": 0.4},
    {"candidates": [1, 2, 3, 4, 6, 7, 8], "n": 4},
    {"order": "rating"},
]


def assert_same(answer, frame, key="items"):
    found = pd.DataFrame(answer[key]).dropna(axis=1, how="all")
    assert len(found) > 0
    pd.testing.assert_frame_equal(
        found, frame[list(found)], check_dtype=False, rtol=1e-3, atol=1e-5
    )


def test_concurrent_lists_are_batched_and_equal_the_librarys(shared, model):
    people = [
        {"user": 20},
        {"user": "21"},
        {"user": "nobody"},
        {"history": [{"item": 1}, {"item": 9}]},
    ]
    people += [{"user": "22", "history": [{"item": 10, "rating": 1}, {"item": 11, "rating": 5}]}]
    people += [{"attributes": {"club": "b"}}, {"user": "23", "attributes": {"club": "a"}}]
    bodies = [person | options | {"predictions": True} for person in people for options in OPTIONS]
    for reply in shared[0].send(("/recommend", body) for body in bodies):
        body = {name: value for name, value in reply.request[1].items() if name != "predictions"}
        history = body.pop("history", None)
        profile = history and {each["item"]: each.get("rating", 5) for each in history}
        assert_same(
            json.loads(reply.body), model.recommend(body.pop("user", None), profile=profile, **body)
        )
    lines = dict(line.rsplit(" ", 1) for line in shared[1].get("/metrics").text.splitlines())
    assert float(lines["peerage_batch_size_sum"]) > float(lines["peerage_batch_size_count"])


def test_the_other_answers_equal_the_librarys(client, model):
    found = client.post("/similar", json={"item": 1, "n": 3, "exclude": [2]}).json()
    assert_same(found, model.similar_items(1, 3, exclude=[2]).assign(item=lambda f: f["similar"]))
    found = client.post("/similar", json={"user": 1}).json()
    assert_same(found, model.similar_users(1).assign(user=lambda f: f["similar"]), "users")
    pairs = [{"user": u, "item": i} for u, i in [("1", "2"), ("nobody", "2"), ("1", "nothing")]]
    assert_same(
        client.post("/predict", json={"pairs": pairs}).json(),
        model.predict(pd.DataFrame(pairs)),
        "predictions",
    )
    found = client.post("/explain", json={"user": 1, "item": model.title(2)}).json()
    assert_same(found, model.explain(1, 2), "parts")
    assert (
        client.post("/search", json={"text": model.title(12).upper()}).json()["items"][0]["item"]
        == "12"
    )


@pytest.mark.parametrize("user", ["30", "newcomer"])
def test_the_next_request_reflects_an_event_and_a_retry_is_harmless(client, model, user):
    first, second = (
        each["item"]
        for each in client.post("/recommend", json={"user": user, "n": 2}).json()["items"]
    )
    rows = [
        {"item": first, "rating": 1, "timestamp": 1.8e9},
        {"item": second, "rating": 5, "timestamp": 1.8e9},
    ]
    events = [rows[0] | {"user": user, "id": f"{user}-1"}, rows[1] | {"user": user}]
    assert [client.post("/events", json={"events": events}).json()["new"] for _ in range(2)] == [
        2,
        0,
    ]
    profile = pd.DataFrame(rows)
    assert_same(
        client.post("/recommend", json={"user": user}).json(),
        model.recommend(user, profile=profile),
    )
    found = client.post(
        "/predict", json={"pairs": [{"user": 2, "item": 9}, {"user": user, "item": 9}]}
    ).json()
    expected = model.recommend(user, profile=profile, candidates=[9], allow_rated=True)[
        "prediction"
    ]
    assert found["predictions"][1]["prediction"] == pytest.approx(expected.item(), abs=1e-4)


def test_a_log_keeps_its_id_types_and_stored_events_count_once_when_folded_in(start, cli, tmp_path):
    model = peerage.IALS(factors=8).fit(purchases())
    model.save("model")
    events = [
        {"user": 1, "item": 30, "weight": 9},
        {"user": 900, "item": 901},
        {"user": 1, "item": 901},
    ]
    with start(tmp_path / "model") as (_, client):
        assert client.post("/events", json={"events": events}).json() == {"new": 3}
        before = client.post("/recommend", json={"user": 1}).json()
        assert_same(before, model.recommend(1, profile={30: 9}))
        report = cli("update", "model=model", "stored=true")[2]
        assert "Added 3 event(s), 1 user(s) and 1 item(s)" in report
        assert "Added 0 event(s)" in cli("update", "model=model", "stored=true")[2]
        wait_until(lambda: client.get("/health").json()["model"] != before["model"])
        assert_same(
            client.post("/recommend", json={"user": 1}).json(), peerage.load("model").recommend(1)
        )
        assert client.post("/predict", json={"pairs": [{"user": 1, "item": 1}]}).status_code == 422
    assert cli("events", "model=model", "out=stored.csv")[0] == 0
    assert cli("events", "model=model", "all=true", "out=all.csv")[0] == 0
    assert [peerage.read_ratings(name).n_events for name in ("stored.csv", "all.csv")] == [
        3,
        len(purchases()) + 3,
    ]
    model.update("stored.csv")
    assert model.update(peerage.load("model").ratings).events == 0
    assert "Deleted 3" in cli("events", "model=model", "delete_before=2100-01-01")[2]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("recommend", {}, "user"),
        ("recommend", {"user": 1, "n": 1001}, "n"),
        ("recommend", {"user": 1, "limit": 5}, "limit"),
        ("recommend", {"user": True}, "user"),
        ("recommend", {"user": "9.78044E+12"}, "user"),
        ("recommend", {"history": [{"item": 1}, {"item": 2, "rating": 50}]}, "history.1.rating"),
        ("recommend", {"user": 1, "where": {"colour": "red"}}, "where"),
        ("recommend", {"user": 1, "candidates": ["nothing"]}, "candidates"),
        ("recommend", {"attributes": {"height": 2}}, "attributes"),
        ("similar", {"item": "nothing"}, "item"),
        ("events", {"events": [{"user": 1}]}, "events.0.item"),
        ("events", {"events": [{"user": 1, "item": 1, "timestamp": "soon"}]}, "events.0.timestamp"),
        ("events", {"events": [{"user": 1, "item": 1, "rating": float("nan")}]}, "events.0.rating"),
        ("events", {"events": [{"user": "\ud800", "item": 1}]}, "events.0.user"),
        ("events", {"events": [{"user": 1, "item": 1}] * 1001}, "events"),
    ],
)
def test_a_bad_request_names_its_field(client, path, body, field):
    reply = client.post(
        path, content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert reply.json()["error"].startswith(field)
