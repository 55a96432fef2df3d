"""peerage replaces only what it wrote, and never an input."""

import json
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import peerage
from peerage import PeerageError
from tests.samples import ratings_of

RELEASED = Path(__file__).parent / "evaluation" / "saved" / "format-1"
BIAS = ("train", "method=bias", "ranking=false")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("name", ["training.csv", "model/r.csv", "predictions.parquet"])
def test_case_a_run_never_replaces_its_input(cli, demo, name):
    Path(name).parent.mkdir(exist_ok=True)
    getattr(demo.to_frame(), f"to_{name.partition('.')[2]}")(name, index=False)
    before = contents()
    status, _, err = cli(*BIAS, "dataset=file", f"dataset.path={name}", "hydra.run.dir=.")
    assert status != 0 and name.partition("/")[0] in err and contents() == before


def test_a_run_may_lie_beside_its_input(cli, demo):
    demo.to_frame().to_csv("r.csv", index=False)
    for _ in range(2):
        assert cli(*BIAS, "dataset=file", "dataset.path=r.csv", "hydra.run.dir=.")[0] == 0
    assert len(peerage.read_ratings("r.csv")) == len(demo)


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "model/model.json"])
@pytest.mark.parametrize(
    ("options", "folder"),
    [
        ("hydra.run.dir=out", "out"),
        ("-m hydra.sweep.dir=out", "out"),
        ("-m hydra.sweep.dir=out", "out/0"),
    ],
)
def test_case_a_folder_with_the_users_own_files_is_refused_before_any_work(
    cli, name, options, folder
):
    write(f"{folder}/{name}", '{"mine": 1}')
    before = contents()
    status, _, err = cli(*BIAS, *options.split())
    assert status != 0 and "did not write" in err and "Read demo" not in err
    assert contents() == before


def test_case_saving_over_the_folder_of_the_input_is_refused(cli, demo):
    write("data/ratings.json", demo.to_frame().to_json(orient="records"))
    before, model = contents(), peerage.Bias().fit(peerage.read_ratings("data/ratings.json"))
    with pytest.raises(PeerageError, match="overwrite an input"):
        model.save("data")
    assert contents() == before


def test_a_model_folder_that_has_gained_a_file_is_not_replaced(cli, demo):
    model = peerage.Bias().fit(demo)
    model.save("model")
    write("model/notes.txt", "mine")
    with pytest.raises(PeerageError, match="did not write"):
        model.save("model")


@pytest.mark.parametrize("name", ["table.tex", "figures/mine.pdf", "summary.csv", "report.html"])
def test_case_a_report_never_replaces_the_users_files(cli, name):
    write(f"paper/{name}", "mine")
    status, _, err = cli("evaluate", f"runs={RELEASED / 'sweep'}", "out=paper")
    assert status != 0 and "did not write" in err
    assert contents("paper") == {Path("paper", name): b"mine"}


def test_a_report_never_replaces_a_table_that_was_edited(cli):
    report = ("evaluate", f"runs={RELEASED / 'sweep'}", "out=paper")
    assert cli(*report)[0] == cli(*report)[0] == 0
    write("paper/table.tex", Path("paper/table.tex").read_text() + "% My caption")
    assert cli(*report)[0] != 0 and "My caption" in Path("paper/table.tex").read_text()


def test_the_runs_and_reports_of_an_earlier_release_are_replaced(cli):
    shutil.copytree(RELEASED, "old")
    assert cli("evaluate", "runs=old/sweep", "out=old/report")[0] == 0
    assert cli(*BIAS, "hydra.run.dir=old/sweep/0")[0] == 0
    assert cli(*BIAS, "-m", "hydra.sweep.dir=old/sweep")[0] == 0
    assert json.loads(Path("old/sweep/0/metrics.json").read_text())["dataset"] == "demo"


@pytest.mark.parametrize("out", ["r.csv", "./link.csv", "other.csv"])
def test_case_lists_never_replace_the_training_file_or_another_of_the_users(cli, demo, out):
    demo.to_frame().to_csv("r.csv", index=False)
    Path("link.csv").symlink_to("r.csv")
    write("other.csv", "my,own\n1,2\n")
    cli(*BIAS, "dataset=file", "dataset.path=r.csv", "hydra.run.dir=run")
    before = contents()
    status, _, err = cli("recommend", "model=run/model", f"out={out}")
    assert status != 0 and "choose another place" in err and contents() == before


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "xlsx", "parquet", "jsonl"])
def test_case_a_replaced_output_keeps_its_mode(cli, demo, ending):
    peerage.KNN().fit(demo).save("model")
    out = Path(f"top.{ending}")
    cli("recommend", "model=model", "user=1", f"out={out}")
    for command in (
        "recommend user=2",
        "similar item=1",
        "explain user=1 item=2",
        "similar user=1",
    ):
        out.chmod(0o600)
        before = out.read_bytes()
        assert cli(*command.split(), "model=model", f"out={out}")[0] == 0
        assert out.read_bytes() != before and stat.S_IMODE(out.stat().st_mode) == 0o600


def test_case_a_sweep_knows_a_finished_run_by_its_settings(cli):
    sweep = ("train", "-m", "method=knn", "ranking=false", "hydra.sweep.dir=sweep")
    cli(*sweep, "method.k=10,20")
    before = {path: data for path, data in contents().items() if path.name != "multirun.yaml"}
    err = cli(*sweep, "method.k=5,10,20")[2]
    assert (err.count("Already finished"), err.count("Wrote")) == (2, 1)
    assert contents().items() >= before.items()
    runs = [json.loads(path.read_text()) for path in Path("sweep").glob("*/metrics.json")]
    assert sorted(run["settings"]["k"] for run in runs) == [5, 10, 20]
    assert "Unfinished" not in cli("evaluate", "runs=sweep")[2]


SAVE_IN_TURNS = """
import peerage
models = [peerage.load(name) for name in "ab"]
for turn in range(300):
    models[turn % 2].save("model")
"""


def test_case_loading_while_another_process_saves_gives_one_whole_model(cli):
    for name, k in (("a", 1), ("b", 2), ("model", 1)):
        peerage.KNN(k=k).fit(ratings_of({"u": {"x": k, "y": 5}})).save(name)
    seen = set()
    with ThreadPoolExecutor() as pool:
        saver = pool.submit(subprocess.run, [sys.executable, "-c", SAVE_IN_TURNS], check=True)
        while not saver.done():
            model = peerage.load("model")
            seen.add((model.method.k, model.ratings.values[0].item()))
    assert saver.result().returncode == 0 and seen == {(1, 1), (2, 2)}


KILLED_AT_A_RENAME = """
import os, pathlib, signal, sys
from peerage.cli import main
rename = pathlib.Path.rename
def fatal(source, target):
    rename(source, target)
    if source.name == "model" and source.parent.name == "run":
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.rename = fatal
main(sys.argv[1:])
"""


def test_case_after_a_kill_the_old_model_loads_and_the_next_run_tidies_up(cli):
    cli(*BIAS, "hydra.run.dir=run")
    command = ["train", "method=knn", "hydra.run.dir=run"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_A_RENAME, *command], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL and list(Path("run").glob(".unfinished-*"))
    assert isinstance(peerage.load("run/model"), peerage.Bias)
    assert cli(*command)[0] == 0 and not list(Path().rglob(".unfinished-*"))
    assert isinstance(peerage.load("run/model"), peerage.KNN)


def test_case_zeros_inside_a_cached_data_set(tmp_path, monkeypatch):
    monkeypatch.setenv("PEERAGE_CACHE", str(tmp_path))
    digest = peerage.load_dataset("movielens_sample").digest()
    (cached,) = tmp_path.rglob("*.safetensors")
    whole = cached.read_bytes()
    cached.write_bytes(whole[: 2**17] + bytes(2**16) + whole[2**17 + 2**16 :])
    assert peerage.load_dataset("movielens_sample").digest() == digest
    assert cached.read_bytes() == whole


def test_case_the_default_method_trains_with_a_cache_that_cannot_be_written(cli, monkeypatch):
    write("file", "A folder under a file cannot be made, even by root.")
    monkeypatch.setenv("PEERAGE_CACHE", "file/cache")
    status, _, err = cli("train", "method.epochs=1", "method.sweeps=4", "save=false")
    assert status == 0 and "set PEERAGE_CACHE" in err
    assert len(peerage.load_dataset("movielens_sample")) == 100_004
