import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

import peerage
from peerage.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
def quick_settings():
    """For each method, the settings that make it quick on small data."""
    return {"pe": {"k": 20, "swaps": 100}}
