from contextlib import contextmanager

import httpx
import pandas as pd
import pytest

import peerage
from benchmarks.traffic import serving
from peerage.data.datasets.demo import demo

MARKUP = '<img src=x onerror="alert(1)"><b>x</b>'


@pytest.fixture(scope="session")
def model():
    ratings = demo(n_users=150, n_items=80)
    items = ratings.item_table.assign(item=ratings.item_ids).replace({"item": {"5": MARKUP}})
    items.loc[items["item"] == MARKUP, "title"] = f"Title {MARKUP}"
    frame = ratings.to_frame().replace({"item": {"5": MARKUP}})
    users = pd.DataFrame({"user": range(150), "club": [*"abcd"] * 37 + ["a", "b"]})
    return peerage.Learned(device="cpu").fit(
        peerage.with_users(peerage.with_items(frame, items), users)
    )


@pytest.fixture(scope="session")
def start():
    """Starts a real server, and gives it with a client."""

    @contextmanager
    def started(folder, *options, **environment):
        with serving(folder, "device=cpu", *options, **environment) as server:
            address = f"http://127.0.0.1:{server.port}"
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                yield server, client

    return started


@pytest.fixture(scope="session")
def shared(model, start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "model"
    model.save(folder)
    with start(folder) as both:
        yield both


@pytest.fixture
def client(shared):
    return shared[1]
