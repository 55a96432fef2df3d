"""The defaults on other people's machines: a quota, a busy CPU, and a card that cannot be used."""

import os
import subprocess
import sys

import pytest
import torch

from peerage.core import runtime, threads

USERS_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT")


def test_auto_falls_back_from_a_card_that_runs_no_kernel(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(runtime, "_card_runs_kernels", runtime._card_runs_kernels.__wrapped__)
    assert runtime.Runtime().device == "cpu"
    assert "the CPU is used: CUDA error: no kernel image is available" in caplog.text


@pytest.mark.parametrize(
    ("variables", "current", "changed_to"),
    [({}, 64, [3]), ({"OMP_NUM_THREADS": "64"}, 64, []), ({}, 7, [])],
    ids=["default", "set in the environment", "set in the program"],
)
def test_a_quota_limits_only_the_default_threads(monkeypatch, variables, current, changed_to):
    calls = []
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr("psutil.cpu_count", lambda logical=True: 64)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr(torch, "get_num_threads", lambda: current)
    monkeypatch.setattr(torch, "set_num_threads", calls.append)
    threads._obey_quota()
    assert calls == changed_to


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have another OpenMP")
@pytest.mark.parametrize("own", [{}, {"OMP_WAIT_POLICY": "ACTIVE"}])
def test_the_load_is_watched_unless_the_user_has_set_a_policy(own):
    code = "import peerage, threading; peerage.KNN(); print(threading.enumerate())"
    variables = {name: value for name, value in os.environ.items() if name not in USERS_SETTINGS}
    done = subprocess.run([sys.executable, "-c", code], env=variables | own, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (b"peerage-cpu" in done.stdout) == (not own)
