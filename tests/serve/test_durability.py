"""Events and answers outlast a kill, a new model and a damaged one, on several workers too."""

import json
import sqlite3
import stat
import threading
from itertools import count, takewhile

import pytest

import peerage
from peerage.serve.store import EventStore, store_path
from tests.serve.waiting import wait_until


def listed(client, user):
    return [
        each["item"]
        for each in client.post("/recommend", json={"user": user, "n": 500}).json()["items"]
    ]


def test_no_acknowledged_event_is_lost_to_a_kill_under_load(start, demo, tmp_path):
    folder, replies = tmp_path / "model", count(1)
    peerage.Popular().fit(demo).save(folder)
    with start(folder) as (server, _):
        events = (
            ("/events", {"events": [{"id": n, "user": f"u{n}", "item": 1}]}) for n in range(5000)
        )
        sent = server.send(events, on_reply=lambda _: next(replies) == 500 and server.kill())
    acknowledged = {r.request[1]["events"][0]["user"] for r in sent if r.status == 200}
    assert 500 <= len(acknowledged) < len(sent)
    assert acknowledged <= set(EventStore(store_path(folder)).log().user_ids)
    assert stat.S_IMODE(store_path(folder).stat().st_mode) == 0o600
    with start(folder) as (_, client):
        assert "1" not in listed(client, max(acknowledged)) and "1" in listed(client, "other")


def test_a_switch_under_load_fails_no_request_and_a_damaged_model_is_refused(start, demo, tmp_path):
    folder, seen = tmp_path / "model", set()
    peerage.Popular().fit(demo).save(folder)
    models = [method().fit(demo) for method in (peerage.KNN, peerage.EASE)]

    def replace_models():
        for number, model in enumerate(models, 1):
            wait_until(lambda number=number: len(seen) == number)
            model.save(folder)

    with start(folder) as (server, client):
        client.post("/events", json={"events": [{"user": "new", "item": 1, "rating": 5}]})
        threading.Thread(target=replace_models).start()
        requests = takewhile(
            lambda _: len(seen) < 3, (("/recommend", {"user": n % 300}) for n in count())
        )
        replies = server.send(
            requests, 8, 60, lambda reply: seen.add(json.loads(reply.body).get("model"))
        )
        assert {reply.status for reply in replies} == {200} and len(seen) == 3
        expected = models[1].recommend(n=500, profile={1: 5})["item"].tolist()
        assert listed(client, "new")[:20] == expected[:20]

        (folder / "state.safetensors").write_bytes(b"cut short")
        wait_until(lambda: client.get("/health").json()["new_model_refused"])
        assert listed(client, "new")[:20] == expected[:20]
        assert client.post("/forget", json={"users": [1]}).status_code == 409
        models[0].save(folder)
        wait_until(lambda: not client.get("/health").json()["new_model_refused"])


def test_workers_see_each_others_events_and_forgetting(start, demo, tmp_path):
    folder, secret = tmp_path / "model", "jo@shop.example"
    peerage.Cooccurrence().fit(demo.to_frame().replace({"user": {"1": secret}})).save(folder)
    with start(folder, "workers=2") as (server, client):

        def everywhere():
            replies = server.send([("/recommend", {"user": secret})] * 32, 16)
            return {json.dumps(json.loads(reply.body)["items"][0]) for reply in replies}

        def two_workers_answer():
            texts = (r.body.decode() for r in server.send([("/metrics", None)] * 32, 32))
            starts.update(
                line
                for text in texts
                for line in text.splitlines()
                if line.startswith("peerage_events_created")
            )
            return len(starts) == 2

        starts = set()
        wait_until(two_workers_answer, 90)
        first = listed(client, secret)[0]
        client.post("/events", json={"events": [{"user": secret, "item": first}]})
        (after,) = everywhere()
        assert json.loads(after)["item"] != first
        reply = client.post("/forget", json={"users": [secret]}).json()
        assert (reply["users"], reply["stored_events"]) == (1, 1)
        wait_until(lambda: all("unknown_user" in each for each in everywhere()))
        assert not [
            path
            for path in tmp_path.rglob("*")
            if path.is_file() and secret.encode() in path.read_bytes()
        ]


def test_a_file_that_is_no_event_store_is_left_alone(tmp_path):
    (tmp_path / "text").write_text("user,item\n" * 50)
    sqlite3.connect(tmp_path / "other").executescript("CREATE TABLE events (x)").connection.close()
    for path in (tmp_path / "text", tmp_path / "other"):
        before = path.read_bytes()
        with pytest.raises(peerage.PeerageError, match="event store"):
            EventStore(path)
        assert path.read_bytes() == before
