"""What a GPU needs of the code: on a stand-in device, and on CUDA where there is a card."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import peerage
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class
from peerage.methods import METHODS
from peerage.neighbors import comparison
from tests.devices.calls import (
    UPDATED,
    answers_after_an_update,
    answers_on_a_log,
    every_answer,
    fit_and_measure,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stand_in")


@pytest.fixture(scope="module")
def stand_in(folder, quick_settings):
    settings = json.dumps({name: quick_settings.get(name, {}) for name in METHODS})
    command = [sys.executable, "-m", "tests.devices.on_stand_in", settings, folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=600)
    results = json.loads((folder / "results.json").read_text())

    def result(name):
        assert "failure" not in results[name], results[name]["failure"]
        return results[name]

    return result


def assert_same_answers(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for call, values in expected.items():
        np.testing.assert_allclose(found[call], values, atol=tolerance, err_msg=call)


def test_the_stand_in_refuses_and_waits_as_a_card_does(stand_in):
    found = stand_in("broken_rules")
    assert len(found["messages"]) == 3 and found["waits"] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("name", METHODS)
def test_every_call_on_the_stand_in_gives_the_cpus_result(stand_in, folder, quick_settings, name):
    found, model = (
        stand_in(name),
        estimator_class(name)(**quick_settings.get(name, {}), device="cpu"),
    )
    assert found["metrics"] == pytest.approx(fit_and_measure(model), abs=0.01)
    assert_same_answers(
        found["answers"], every_answer(peerage.load(folder / name, device="cpu")), 1e-4
    )
    if name in UPDATED:
        expected = answers_after_an_update(peerage.load(folder / name, device="cpu"))
        np.testing.assert_allclose(found["updated"], expected, rtol=0.05)
    if model.method.ranks_items:
        assert found["log"] == pytest.approx(answers_on_a_log(model), abs=0.03)


def test_the_paths_for_other_shapes_run_on_the_stand_in(stand_in):
    assert all(0 < mae < 1.5 for mae in stand_in("other_paths"))


@pytest.mark.parametrize("name", ["pga", "pe", "bias", "knn", "ials", "factors", "svm"])
def test_more_steps_or_chunks_add_no_wait_for_the_device(stand_in, name):
    few, many = stand_in("costs")[name]
    assert few["launches"] < many["launches"] and few["waits"] == many["waits"]


@pytest.mark.cuda
@pytest.mark.parametrize("name", METHODS)
def test_every_call_on_cuda_repeats_itself_and_gives_the_cpus_result(
    name, quick_settings, tmp_path
):
    models = [
        estimator_class(name)(**quick_settings.get(name, {}), device=d)
        for d in ("cuda", "cuda", "cpu")
    ]
    first, second, on_cpu = map(fit_and_measure, models)
    assert first == pytest.approx(second, abs=1e-5)
    # Searches draw other random numbers on a GPU, so only their quality is comparable.
    headline = "mae" if "mae" in first else "ndcg_at_10"
    assert first[headline] == pytest.approx(on_cpu[headline], rel=0.03)
    models[0].save(tmp_path / "model")
    assert_same_answers(
        *(every_answer(peerage.load(tmp_path / "model", device=d)) for d in ("cuda", "cpu")), 1e-4
    )
    if name in UPDATED:
        copies = (peerage.load(tmp_path / "model", device=d) for d in ("cuda", "cpu"))
        np.testing.assert_allclose(*map(answers_after_an_update, copies), rtol=0.05)
    if models[0].method.ranks_items:
        assert answers_on_a_log(models[0]) == pytest.approx(answers_on_a_log(models[2]), abs=0.05)


@pytest.mark.cuda
@pytest.mark.parametrize("co_rating_cost", [0, 10**9], ids=["sparse blocks", "dense blocks"])
@pytest.mark.parametrize(
    "shape", [(9000, 60, 120_000), (4000, 3000, 40_000)], ids=["dense", "sparse"]
)
@pytest.mark.parametrize("tf32", [False, True])
def test_cuda_finds_the_cpus_neighbours_on_every_path(shape, co_rating_cost, tf32, monkeypatch):
    monkeypatch.setattr(comparison, "CO_RATING_COST", co_rating_cost)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32" if tf32 else "ieee")
    ((train, test),) = Holdout().cut(long_tailed(*shape))
    on_cpu, on_card = (
        peerage.KNN(device=device, memory_gb=0.25).fit(train).predict(test.to_frame())["prediction"]
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_card, on_cpu, atol=1e-4)
