"""What a real server refuses."""

import http.client
import os
import subprocess
import sys
from contextlib import closing

import pytest

import peerage

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("host", ["shop.example", "localhost.example", "127.0.0.1.example:80", "["])
def test_a_foreign_host_name_is_refused(client, host):
    assert {client.get(path, headers={"Host": host}).status_code for path in ("/", "/model")} == {
        403
    }
    assert client.get("/model", headers={"Host": "localhost:1"}).status_code == 200


def test_another_sites_page_can_neither_post_nor_pass_a_preflight(client):
    body = '{"events": [{"user": "planted", "item": "1"}]}'
    for headers in (
        {},
        {"Content-Type": "text/plain"},
        {"Content-Type": "text/plain; application/json"},
    ):
        assert client.post("/events", content=body, headers=headers).status_code == 415
    reply = client.options(
        "/events",
        headers={"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"},
    )
    assert reply.status_code == 405 and "access-control-allow-origin" not in reply.headers
    assert (
        client.post("/recommend", json={"user": "planted"}).json()["items"][0]["source"]
        == "fallback:unknown_user"
    )


def test_a_large_body_is_refused_before_it_is_read(shared):
    server, client = shared
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, 10)) as link:
        link.request("POST", "/events", headers=JSON | {"Content-Length": str(10**10)})
        assert link.getresponse().status == 413
    assert (
        client.post("/events", content=iter([b" " * 2**16] * 17), headers=JSON).status_code == 413
    )


@pytest.mark.parametrize(
    "body", [b"{", b"", b"\xff", b"[" * 10**5, b'{"user": ' + b"9" * 5000 + b"}"], ids=len
)
def test_a_body_that_is_no_json_object_is_refused(client, body):
    assert client.post("/recommend", content=body, headers=JSON).status_code in (400, 422)


def test_it_will_not_start_on_another_address_without_a_key(cli, monkeypatch):
    monkeypatch.setenv("PEERAGE_API_KEY", " ")
    status, _, err = cli("serve", "model=none", "host=0.0.0.0")
    assert status == 2 and "PEERAGE_API_KEY" in err


def test_with_a_key_all_data_needs_it(start, demo, tmp_path):
    peerage.SU().fit(demo).save(tmp_path / "model")
    with start(tmp_path / "model", PEERAGE_API_KEY="sesame") as (_, client):
        for path, operations in client.get("/openapi.json").json()["paths"].items():
            for key in ("", "Bearer sesam", "Basic sesame"):
                reply = client.request(*operations, path, json={}, headers={"Authorization": key})
                assert reply.status_code == (200 if path == "/health" else 401)
        client.headers["Authorization"] = "Bearer sesame"
        assert (
            client.post(
                "/recommend", json={"user": 1}, headers={"Host": "shop.example"}
            ).status_code
            == 200
        )
        reply = client.post("/forget", json={"users": [1]})
        assert reply.status_code == 409 and "needs a refit" in reply.text


def test_overload_is_turned_away_and_passes(start, demo, tmp_path):
    peerage.KNN().fit(demo).save(tmp_path / "model")
    with start(tmp_path / "model", "queue=2") as (server, client):
        replies = server.send([("/recommend", {"user": 1, "diversity": 0.5, "n": 100})] * 200)
        assert {reply.status for reply in replies} == {200, 503}
        assert client.post("/recommend", json={"user": 1}).status_code == 200


def test_schemathesis_finds_no_server_error(start, model, tmp_path):
    model.save(tmp_path / "model")
    with start(tmp_path / "model") as (_, client):
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        options = f"--checks={checks} --max-examples=25 --seed=1"
        options += " --phases=coverage,fuzzing --suppress-health-check=all"
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{client.base_url}/openapi.json",
        ]
        environment = os.environ | {"NO_PROXY": "127.0.0.1"}
        result = subprocess.run(
            [*command, *options.split()],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert result.returncode == 0 and "passed" in result.stdout, result.stdout + result.stderr
