import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

import peerage
from peerage.cli.configs import CONF
from peerage.methods import METHODS, method_class
from peerage.model.model import Model

RUN = "hydra.run.dir=run"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.parametrize("name", METHODS)
def test_each_config_lists_the_python_defaults(name):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", [f"method={name}"]).method
    assert instantiate(config, _convert_="all") == method_class(name)()
    assert set(config) == {"_target_", *method_class(name).model_fields}


def test_a_run_prints_a_table_and_writes_its_folder(cli, demo):
    status, out, err = cli("train", "method=pga", RUN)
    predictions = pd.read_parquet("run/predictions.parquet")
    assert status == 0 and demo.summary() in err
    assert list(predictions) == ["fold", "user", "item", "rating", "prediction", "source"]
    mae = (predictions["rating"] - predictions["prediction"]).abs().mean()
    assert metrics()["mae"] == pytest.approx(mae) and f"{mae:.4f}" in out
    assert len(peerage.load("run/model").ratings) == len(demo)


@pytest.mark.parametrize(
    ("split", "folds"),
    [("kfold", 5), ("repeated", 5), ("temporal", 1), ("leave_last", 1), ("none", 1)],
)
def test_every_split_runs(cli, split, folds):
    assert cli("train", "method=bias", f"split={split}", RUN)[0] == 0
    assert len(metrics()["folds"]) == folds and ("mae" in metrics()) == (split != "none")


def test_a_given_test_file_is_scored_whole_and_never_learned(cli):
    Path("train.csv").write_text("a,x,1\na,y,2\nb,x,5\n")
    Path("test.csv").write_text("b,y,4\nnew,x,4\n")
    cli(
        "train", "dataset=file", "dataset.path=train.csv", "split=given", "split.test=test.csv", RUN
    )
    assert pd.read_parquet("run/predictions.parquet")["user"].tolist() == ["b", "new"]
    assert len(peerage.load("run/model").ratings) == 3


@pytest.mark.parametrize(
    "name", ["données/r (1).csv", "a,b;c=d.csv", "1e3", "it's [x] ${y}.csv", "~x", "back\\'"]
)
@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_case_paths_work_as_typed(cli, demo, name, sweep):
    Path(name).parent.mkdir(exist_ok=True)
    demo.to_frame().to_csv(Path(name).absolute(), index=False)
    folders = ["hydra.run.dir=é (1)/0", "hydra.sweep.dir=é (1)"]
    status, _, err = cli(
        "train", *sweep, "method=bias", "dataset=file", f"dataset.path={name}", *folders
    )
    assert status == 0, err
    assert metrics("é (1)/0")["dataset"] == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("method.k=0", "k=0"),
        ("method.kk=3", "unknown option 'method.kk'; did you mean method.k?"),
        ("+method.kk=3", "unknown option 'kk'"),
        ("+sed=1", "unknown option 'sed'"),
        ("method=pgaa", "unknown method 'pgaa'"),
        ("dataset.path=r.csv", "dataset=NAME"),
        ("dataset=file", "dataset.path=FILE"),
        ("dataset=file dataset.path=missing.csv", "missing.csv does not exist"),
        ("dataset=file dataset.path=empty.csv", "empty"),
        ("dataset.relevant=9", "outside the scale"),
        ("knn", "write option=value"),
        pytest.param(
            "device=cuda",
            "no CUDA GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is one"),
        ),
    ],
)
def test_case_bad_input_gets_one_line(cli, arguments, message):
    Path("empty.csv").touch()
    status, _, err = cli("train", *arguments.split(), RUN)
    assert status != 0 and message in err and len(err.splitlines()) == 1
    assert contents("run") == {}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError("disk full")])
def test_a_run_that_stops_late_leaves_an_earlier_one_whole(cli, monkeypatch, failure):
    cli("train", "method=bias", RUN)
    before = contents("run")

    def stop(*_):
        raise failure

    monkeypatch.setattr(Model, "save", stop)
    assert cli("train", "method=knn", RUN)[0] != 0
    assert contents("run") == before


def test_a_new_run_leaves_nothing_of_the_old_one(cli):
    cli("train", "method=bias", RUN)
    cli("train", "method=knn", "save=false", RUN)
    assert metrics()["method"] == "knn" and not Path("run/model").exists()


def test_a_sweep_outlives_a_failure_and_evaluate_ranks_it(cli):
    assert cli("train", "-m", "method=knn,wga", "method.k=0,20", "hydra.sweep.dir=sweep")[0] != 0
    cli("train", "method=bias", "seed=1", "hydra.run.dir=sweep/other")
    status, out, err = cli("evaluate", "runs=sweep", "out=report")
    summary = pd.read_csv("report/summary.csv")
    assert status == 0 and err.count("unfinished") == 2
    assert summary["mae"].tolist() == pytest.approx([metrics(run)["mae"] for run in summary["run"]])
    assert out.count("Ratings: demo, split=holdout") == 2  # Another seed is another split.
    assert out.index("WGA") < out.index("KNN")


def test_a_knn_run_imports_no_heavy_library(tmp_path):
    heavy = "{'transformers', 'pytorch_lightning', 'torchmetrics'} & set(sys.modules)"
    code = (
        f"import sys, peerage.cli as c; sys.exit(c.main(['train', 'method=knn']) or len({heavy}))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0
