import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import peerage
from peerage import PeerageError
from peerage.data.splits import Holdout, hold_out
from peerage.evaluation.protocol import evaluate
from peerage.neighbors.neighborhood import Neighborhood


def summary_of(cli, runs):
    assert cli("evaluate", f"runs={runs}", "out=report")[0] == 0
    table = pd.read_csv("report/summary.csv")
    return table.drop(columns=["run", "threads", *table.filter(like="seconds")])


def test_a_killed_sweep_resumes_to_the_same_figures(cli):
    sweep = [
        "train",
        "experiment=lee2018",
        "dataset=demo",
        "method.similarity=msd",
        "method.k=5,10",
    ]
    sweep += ["split.folds=2"]
    process = subprocess.Popen([sys.executable, "-m", "peerage", *sweep], stdout=subprocess.DEVNULL)
    while process.poll() is None and len(list(Path().glob("multirun/*/*/metrics.json"))) < 4:
        time.sleep(0.005)
    process.kill()
    process.wait()
    done = {path: path.stat().st_mtime_ns for path in Path().glob("multirun/*/*/metrics.json")}
    assert 4 <= len(done) < 8
    assert cli(*sweep)[2].count("Already finished") == len(done)
    assert {path: path.stat().st_mtime_ns for path in done} == done
    assert "fit s (shared)" in cli(*sweep, "hydra.sweep.dir=whole")[1]
    resumed, whole = (summary_of(cli, runs) for runs in ("multirun", "whole"))
    pd.testing.assert_frame_equal(resumed, whole, check_exact=True)
    assert len(whole) == 8


def test_a_changed_file_is_not_taken_for_finished(cli, demo):
    sweep = [
        "train",
        "-m",
        "method=bias",
        "dataset=file",
        "dataset.path=r.csv",
        "hydra.sweep.dir=s",
    ]
    for frame in (demo.to_frame(), demo.to_frame()[1:]):
        frame.to_csv("r.csv", index=False)
        assert "Already finished" not in cli(*sweep)[2]
    assert "Already finished" in cli(*sweep)[2]


def test_the_leaderboard_tunes_and_skips_what_the_data_does_not_allow(cli, demo):
    demo.to_frame().to_csv("r.csv", index=False)
    data = ["dataset=file", "dataset.path=r.csv", "method=bias,su,bert_cf,bert_more"]
    status, out, err = cli("train", "experiment=leaderboard", *data)
    assert status == 0 and err.count("Skipped") == 2 and "Fold 0 chose k=" in out
    assert summary_of(cli, "multirun")["method"].tolist() == ["bias", "su"]
    assert "unfinished" not in cli("evaluate", "runs=multirun")[2]


@pytest.mark.parametrize(
    ("arguments", "folds"),
    [
        ("experiment=chung2018 method=su split.folds=2 list_lengths=[5]", [2, 2, 2]),
        ("experiment=jeung2025 method=knn_items split.keep=null,5000", [1, 5]),
    ],
)
def test_the_studies_vary_their_splits(cli, arguments, folds):
    assert cli("train", *arguments.split(), "dataset=demo")[0] == 0
    assert sorted(summary_of(cli, "multirun")["folds"]) == folds


def test_each_fold_records_its_choice_and_the_model_is_tuned_too(cli):
    tuning = ["+tune.k=[1,40]", "+tune.jaccard=[false,true]", "split=kfold", "split.folds=2"]
    cli("train", "method=knn", *tuning, "hydra.run.dir=run")
    chosen = json.loads(Path("run/metrics.json").read_text())["chosen"]
    assert [choice["k"] for choice in chosen] == [40, 40] and "jaccard" in chosen[0]
    assert peerage.load("run/model").method.k == 40


def test_tuning_picks_the_best_on_ratings_cut_from_the_training_part(demo):
    ((train, test),) = Holdout().cut(demo)
    grid, inner = [2, 12, 200], [hold_out(train, 0.15, seed=10)]
    errors = [evaluate(peerage.KNN(k=k), inner).means["mae"] for k in grid]
    best = grid[errors.index(min(errors))]
    tuned = evaluate(peerage.KNN(tune={"k": grid}), [(train, test)])
    assert tuned.chosen == [{"k": best}]
    assert tuned.predictions.equals(evaluate(peerage.KNN(k=best), [(train, test)]).predictions)


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"kk": [1]}, "unknown option"), ({"k": 5}, "a list"), ({"k": [5, 0]}, "k=0")],
)
def test_a_bad_grid_is_refused_before_any_work(grid, message):
    with pytest.raises(PeerageError, match=message):
        peerage.KNN(tune=grid)


def test_a_tuned_preset_fills_in_its_own_values():
    assert peerage.BertMore().method.changed(preset="paper").batch_size == 32


def test_the_audit_flatters_pga_and_changes_no_prediction(demo):
    plain, audited = (
        evaluate(peerage.PGA(k=5), Holdout().cut(demo), audit=a) for a in (False, True)
    )
    assert audited.details["folds"][0]["mae_picked_on_test"] < 0.95 * audited.means["mae"]
    assert audited.predictions.equals(plain.predictions)


@pytest.mark.parametrize("method", ["KNN", "WGA", "PGA"])
def test_a_shared_pass_gives_each_k_its_own_figures(demo, monkeypatch, method):
    passes, votes = [], Neighborhood.averages
    monkeypatch.setattr(Neighborhood, "averages", lambda *given: passes.append(1) or votes(*given))

    def sweep(**options):
        passes.clear()
        models = (getattr(peerage, method)(k=k) for k in (3, 10, 400))
        runs = [evaluate(model, Holdout().cut(demo), audit=True, **options) for model in models]
        return runs, len(passes)

    (alone, many), (together, few) = sweep(), sweep(shared_k=[3, 10, 400])
    assert many == 3 * few
    for own, shared in zip(alone, together, strict=True):
        # Rounding in the fitness may tip a user's search to the next genome.
        assert shared.means["mae"] == pytest.approx(own.means["mae"], abs=2e-5)
        leaks = [run.details["folds"][0].get("mae_picked_on_test") for run in (own, shared)]
        assert leaks[0] == pytest.approx(leaks[1], abs=1e-5)
        assert shared.means["runs_sharing_time"] == 3 and "runs_sharing_time" not in own.means


@pytest.mark.parametrize("launcher", ["local", "submitit_local"])
def test_two_workers_give_a_serial_sweeps_figures(cli, launcher):
    sweep = [
        "train",
        "experiment=lee2018",
        "dataset=demo",
        "method=knn,pga",
        "method.k=5",
        "method.similarity=msd",
        "split=holdout",
    ]
    command = [sys.executable, "-m", "peerage", *sweep, f"hydra/launcher={launcher}"]
    subprocess.run(command, check=True, timeout=300)
    cli(*sweep, "hydra.sweep.dir=serial")
    parallel, serial = (summary_of(cli, runs) for runs in ("multirun", "serial"))
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)
    assert len(serial) == 2


def test_the_slurm_config_submits_an_array_with_its_resources(cli, tmp_path, monkeypatch):
    for name in ("srun", "sbatch"):
        program = tmp_path / name
        program.write_text('#!/bin/sh\ncp "$1" submitted.sh\nexit 1\n')
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    options = [
        "hydra/launcher=slurm",
        "hydra.launcher.partition=gpu",
        "hydra.launcher.gpus_per_node=1",
    ]
    command = [sys.executable, "-m", "peerage", "train", "-m", "method=knn,pga,pe", *options]
    assert subprocess.run(command, capture_output=True, timeout=300).returncode != 0
    script = Path("submitted.sh").read_text()
    for option in ("array=0-2", "partition=gpu", "gpus-per-node=1", "mem=16GB", "cpus-per-task=4"):
        assert f"#SBATCH --{option}" in script
