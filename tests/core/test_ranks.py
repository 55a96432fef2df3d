"""Two real processes under torchrun."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peerage
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
NEIGHBORHOODS = {
    "knn": {},
    "knn items": {"item_based": True},
    "pga": {},
    "pe": {"k": 10, "swaps": 50},
    "sce": {"k": 10},
}
# With 201 examples in a batch, the two ranks' shares differ.
NETWORKS = {"mf": {"epochs": 3, "batch_size": 201}, "learned": {"sweeps": 2, "epochs": 2}}

WORKER = """
import json, os, sys
import peerage
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class
from peerage.neighbors.comparison import Comparison
from peerage.training.module import Regressor

work = {"rows": 0, "examples": 0}
blocks, loss = Comparison.blocks, Regressor.loss

def counted_blocks(self, rows, *rest):
    work["rows"] += len(rows)
    return blocks(self, rows, *rest)

def counted_loss(self, rows):
    work["examples"] += len(rows)
    return loss(self, rows)

Comparison.blocks, Regressor.loss = counted_blocks, counted_loss
((train, test),) = Holdout().cut(peerage.load_dataset("demo"))
results = {}
for name, settings in json.loads(sys.argv[1]).items():
    work.update(rows=0, examples=0)
    model = estimator_class(name.split()[0])(**settings, device="cpu", distributed=True).fit(train)
    results[name] = {"values": model.predict(test.to_frame())["prediction"].tolist(), **work}
with open(f"rank{os.environ['RANK']}.json", "w") as file:
    json.dump(results, file)
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "worker.py").write_text(WORKER)
    methods = json.dumps(NEIGHBORHOODS | NETWORKS)
    subprocess.run([*TORCHRUN, "worker.py", methods], cwd=folder, check=True, timeout=300)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


def alone(name, settings, demo):
    ((train, test),) = Holdout().cut(demo)
    model = estimator_class(name.split()[0])(**settings, device="cpu").fit(train)
    return model.predict(test.to_frame())["prediction"].tolist()


@pytest.mark.parametrize("name", NEIGHBORHOODS)
def test_two_ranks_predict_exactly_as_one_does(ranks, name, demo):
    expected = alone(name, NEIGHBORHOODS[name], demo)
    assert ranks[0][name]["values"] == ranks[1][name]["values"] == expected


@pytest.mark.parametrize("name", NETWORKS)
def test_two_ranks_train_the_network_that_one_does(ranks, name, demo):
    assert ranks[0][name]["values"] == ranks[1][name]["values"]
    np.testing.assert_allclose(
        ranks[0][name]["values"], alone(name, NETWORKS[name], demo), atol=2e-3
    )


def test_each_rank_does_half_of_the_work(ranks, demo):
    for own in ranks:
        assert own["knn"]["rows"] == pytest.approx(demo.n_users / 2, rel=0.05)
        assert own["mf"]["examples"] == pytest.approx(3 * 0.8 * 0.95 * len(demo) / 2, rel=0.01)


def test_the_command_under_torchrun_prints_and_writes_one_run(cli):
    command = [*TORCHRUN, "-m", "peerage", "train", "method=pga", "device=cpu"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True, timeout=300)
    assert (
        (printed.stdout + printed.stderr).count("PGA on demo") == printed.stderr.count("Wrote") == 1
    )
    (run,) = Path().glob("outputs/*/*")
    assert json.loads((run / "metrics.json").read_text())["ranks"] == 2
    cli("train", "method=pga", "device=cpu", "hydra.run.dir=one")
    both, one = (pd.read_parquet(folder / "predictions.parquet") for folder in (run, Path("one")))
    pd.testing.assert_frame_equal(both, one, check_exact=True)


def test_distributed_needs_torchrun():
    with pytest.raises(peerage.PeerageError, match="torchrun"):
        peerage.KNN(distributed=True)
