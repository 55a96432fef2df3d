"""What a GPU needs of the code. The tests that need a card are marked `cuda`."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import peerage
from peerage.data.datasets.demo import demo
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.neighbors import comparison, tiles, voting

RATINGS = demo(n_users=90, n_items=50)
WAITING = ("_local_scalar_dense", "nonzero", "unique", "repeat_interleave", "bincount", "equal")


class Waits(TorchDispatchMode):
    """Counts the operations for which a host would have to wait for its card."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.__name__
        masked = name.startswith(("index.", "index_put")) and any(
            index is not None and index.dtype == torch.bool for index in arguments[1]
        )
        self.count += masked or any(word in name for word in WAITING)
        return operation(*arguments, **options or {})


def waits(model):
    with Waits() as counter:
        model.fit(RATINGS).fitted.predict(RATINGS.users, RATINGS.items)
    return counter.count


@pytest.mark.parametrize(
    ("method", "steps"), [("PGA", "generations"), ("PE", "swaps"), ("Bias", "sweeps")]
)
def test_more_steps_of_a_search_add_no_wait_for_the_device(method, steps, monkeypatch):
    # The SVM stops when it has converged, which takes as long as it takes on the search's labels.
    monkeypatch.setattr(
        "peerage.methods.pe._train", lambda examples, grid: (torch.ones(len(grid), 7), grid[:, 0])
    )
    few, many = (waits(getattr(peerage, method)(**{steps: n}, device="cpu")) for n in (2, 20))
    assert 0 < many == few


def test_more_chunks_of_a_block_add_no_wait_for_the_device(monkeypatch):
    whole = waits(peerage.KNN(device="cpu"))
    monkeypatch.setattr(tiles, "CHUNK_MB", 0.01)
    monkeypatch.setattr(voting, "CACHE_MB", 0.01)
    assert 0 < waits(peerage.KNN(device="cpu")) == whole


@pytest.mark.cuda
@pytest.mark.parametrize("co_rating_cost", [0, 10**9], ids=["links", "tiles"])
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
