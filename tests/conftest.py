import logging
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import peerage
from peerage.cli import main
from tests.samples import random_bert

# These register a device for good, so they run in a process of their own.
collect_ignore_glob = ["devices/stand_in.py", "devices/on_stand_in.py"]

# Each of pytest-xdist's workers, and whatever it starts, keeps to its own core.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PEERAGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def plain_logging():
    """The command line attaches a handler to a stream that ends with the test."""
    yield
    log = logging.getLogger("peerage")
    log.handlers, log.propagate = [], True


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PEERAGE_DATA"):
        pytest.skip("needs PEERAGE_DATA")
    return Path(os.environ["PEERAGE_DATA"])


@pytest.fixture(scope="session")
def demo():
    return peerage.load_dataset("demo")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder; returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return random_bert(tmp_path_factory.mktemp("bert"), seed=0)


@pytest.fixture(scope="session")
def other_bert(tmp_path_factory):
    return random_bert(tmp_path_factory.mktemp("bert"), seed=1)


@pytest.fixture(scope="session")
def quick_settings(tiny_bert):
    """For each method, the settings that make it quick on small data, with no download."""
    return {
        "pe": {"k": 20, "swaps": 100},
        "learned": {"sweeps": 4, "epochs": 2, "k": 10, "cuts": 2},
        "mf": {"epochs": 3},
        "bert_cf": {"encoder": tiny_bert},
        "bert_mf": {"encoder": tiny_bert, "epochs": 3},
        "bert_hors": {"encoder": tiny_bert, "epochs": 4, "learning_rate": 0.01},
        "bert_more": {"encoder": tiny_bert, "sentiment_model": tiny_bert, "epochs": 3},
    }


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read it as ratings."""

    def read_content(content, name="ratings.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return peerage.read_ratings(tmp_path / name, **options)

    return read_content
