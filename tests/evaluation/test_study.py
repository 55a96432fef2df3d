"""Runs from Python, other tools' answers, and figures that users will get."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import peerage
from peerage import PeerageError
from peerage.data.splits import validation_parts
from peerage.evaluation.protocol import evaluate
from peerage.methods.base import Method, Prediction
from tests.pages import ROOT, run_page

QUICK = ["method.epochs=2", "method.sweeps=3"]


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.parametrize("method", [QUICK, ["method=knn"]], ids=["learned", "knn"])
def test_case_a_runs_figures_are_what_its_model_gives(cli, method):
    cli("train", *method, "refit=false", "hydra.run.dir=run")
    cli("split", "out=folds")
    cli("predict", "model=run/model", "pairs=folds/test-0.csv", "timestamp=false", "out=p.csv")
    cli("recommend", "model=run/model", "out=top.csv")
    train, test = (pd.read_csv(f"folds/{part}-0.csv") for part in ("train", "test"))
    found = peerage.score(train, test, predictions="p.csv", lists="top.csv")
    for name in ("mae", "rmse", "f1", "ndcg_at_10", "map_at_10", "popular_recall_at_10"):
        assert found[name] == pytest.approx(metrics()[name], abs=1e-6)
    kept = pd.read_parquet("run/lists.parquet")
    assert list(kept) == ["fold", "user", "rank", "item", "score"]
    assert len(kept.merge(pd.read_csv("top.csv", dtype=str)[["user", "item"]])) == len(kept)
    assert pd.read_parquet("run/users.parquet")["ndcg_at_10"].mean() == pytest.approx(
        found["ndcg_at_10"]
    )


def test_test_times_are_given_on_request_marked_and_open_to_predict(cli):
    printed = cli(
        "train", *QUICK, "test_times=true", "refit=false", "ranking=false", "hydra.run.dir=run"
    )[1]
    cli("split", "out=folds")
    cli("predict", "model=run/model", "pairs=folds/test-0.csv", "out=p.csv")
    test, model = pd.read_csv("folds/test-0.csv"), peerage.load("run/model")

    def mae(frame):
        return (frame["prediction"] - test["rating"]).abs().mean()

    assert mae(pd.read_csv("p.csv")) == pytest.approx(metrics()["mae"], abs=1e-6)
    assert mae(model.predict(test)) == pytest.approx(metrics()["mae"], abs=1e-6)
    assert not model.predict(test, times=False).equals(model.predict(test))
    assert "given test times" in printed and "given test times" in cli("evaluate", "runs=run")[1]


class Constant(Method):
    def predictor(self, train, state, runtime):
        return self

    def predict(self, users, items):
        return Prediction(0 * users + 3.0, users >= 0)


def test_case_a_constant_predictor_cannot_appear_to_rank_well(cli, demo):
    peerage.cross_validate(peerage.Model(Constant()), demo, out="runs/constant")
    printed = cli("evaluate", "runs=runs", "out=report")[1]
    page, latex = (Path("report", name).read_text() for name in ("report.html", "table.tex"))
    figure = f"{metrics('runs/constant')['ndcg_at_10']:.4f}"
    for rows in (printed.splitlines(), page.split("<tr>")[1:], latex.splitlines()):
        alone, own = [row for row in rows if figure in row][:2]
        assert "EASE alone" in alone and "EASE, reordered by Constant" in own and "+0.0" in own
        assert not any(mark in own for mark in ("textbf", 'class="best"'))
        assert all("EASE" in row for row in rows if figure in row) and any(
            "Popular" in row for row in rows
        )
    assert "Constant has the highest" not in page
    (row,) = pd.read_csv("report/summary.csv").itertuples()
    assert row.lists == "EASE, reordered by Constant" and row.ndcg_at_10 == row.ranker_ndcg_at_10
    assert row.popular_ndcg_at_10 > 0


def test_python_and_the_command_line_give_the_same_run(cli, demo):
    cli(
        "train", "method=knn", "split=kfold", "split.folds=2", "cutoffs=[5]", "hydra.run.dir=runs/a"
    )
    table = peerage.cross_validate(
        peerage.KNN(), demo, peerage.KFold(folds=2), cutoffs=[5], out="runs/b"
    )
    same = table.columns[~table.columns.str.endswith("seconds")]
    pd.testing.assert_frame_equal(
        table[same], pd.DataFrame(metrics("runs/a")["folds"])[same], check_names=False
    )
    assert peerage.compare("runs", metric="recall").query("metric == 'recall'")["p"].max() == 1


def test_a_split_by_time_reports_known_and_new_users_apart(cli, demo):
    frame = demo.to_frame()
    late = frame["user"].astype(int) % 4 == 0
    frame.assign(timestamp=frame["timestamp"] + late * 10**9).to_csv("r.csv", index=False)
    options = ["dataset=file", "dataset.path=r.csv", "split=temporal", "split.test_fraction=0.4"]
    _, out, err = cli("train", "method=bias", *options, "hydra.run.dir=run")
    rows = pd.read_parquet("run/predictions.parquet").query("source.str.contains('user')")
    assert "swapped" not in err and f"{rows['user'].nunique()} new users" in out
    assert metrics()["new_mae"] == pytest.approx((rows["prediction"] - rows["rating"]).abs().mean())
    printed = cli("evaluate", "runs=run")[1]
    assert all(
        words in printed
        for words in ("MAE, new users", "nDCG@10, known users", "95% interval, new")
    )


@pytest.mark.parametrize(("metric", "best"), [("recall_at_20", max), ("rmse", min), ("f1", max)])
def test_tuning_goes_by_any_metric(demo, metric, best):
    ((train, _),) = peerage.Holdout().cut(demo)
    grid, inner = [1, 8, 200], [validation_parts(train, 0.15, seed=10)]
    scores = {
        k: evaluate(peerage.KNN(k=k), inner, ranking=True, cutoffs=[20]).means[metric] for k in grid
    }
    model = peerage.KNN(tune={"k": grid}, metric=metric).fit(train)
    assert model.chosen == {"k": best(scores, key=scores.get)} and model.settings_tried == 3
    with pytest.raises(PeerageError, match="unknown metric 'ndcg'"):
        peerage.KNN(metric="ndcg")


def test_the_page_puts_other_libraries_in_a_report(cli):
    printed = run_page("evaluation.md", cli)[-1]
    ratings, lists = printed.split("Lists:")
    assert "SVD" in ratings and "MF" in ratings and "p against the baseline" in ratings
    assert "ALS" in lists and "IALS" in lists and "SVD" not in lists
    svd = pd.read_csv("svd.csv").merge(
        peerage.load_dataset("demo").to_frame().astype({"user": int, "item": int})
    )
    errors = (svd["prediction"] - svd["rating"]).abs().groupby(svd["fold"]).mean()
    assert metrics("runs/svd")["mae"] == pytest.approx(errors.mean(), abs=1e-6)
    assert metrics("runs/als")["ndcg_at_10"] > 0.15  # Chance is about 0.05.
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\usepackage{booktabs,graphicx}"
            r"\begin{document}\input{report/table}\end{document}"
        )
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL
        )


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("predictions", lambda rows, train: rows[1:], "lacks 1 of the 1,773 test pairs"),
        ("predictions", lambda rows, train: pd.concat([rows, rows[:1]]), "comes twice"),
        (
            "predictions",
            lambda rows, train: pd.concat([rows, train[:1].assign(prediction=3)]),
            "row 1774.*no test item",
        ),
        ("predictions", lambda rows, train: rows.assign(prediction=None), "is not a number"),
        ("predictions", lambda rows, train: rows.assign(fold=1), "no rows for fold 0"),
        ("lists", lambda rows, train: rows[100:], "no list for"),
        ("lists", lambda rows, train: rows.replace({"item": {"1": "?"}}), "no item of this data"),
        (
            "lists",
            lambda rows, train: pd.concat([rows, train[:1].assign(rank=11)]),
            "is a training item",
        ),
        (
            "lists",
            lambda rows, train: pd.concat([rows.assign(fold=0), rows.assign(fold=1)]),
            "has fold 1",
        ),
        (
            "lists",
            lambda rows, train: rows[["user", "item"]],
            "needs a header with user, item and rank",
        ),
    ],
)
def test_case_answers_for_other_pairs_are_refused(demo, kind, change, message):
    ((train, test),) = peerage.Holdout().cut(demo)
    model = peerage.Bias().fit(train)
    rows = model.recommend() if kind == "lists" else model.predict(test.to_frame())
    with pytest.raises(PeerageError, match=message):
        peerage.score(train, test, **{kind: change(rows, train.to_frame())})


def test_split_replaces_only_its_own_folder(cli):
    assert (
        cli("split", "split=new_users", "out=folds")[0] == 0
        and Path("folds/profiles-0.csv").exists()
    )
    assert cli("split", "format=parquet", "out=folds")[0] == 0
    assert list(pd.read_parquet("folds/test-0.parquet")) == ["user", "item", "rating", "timestamp"]
    Path("folds/mine.csv").write_text("x")
    assert "did not write" in cli("split", "out=folds")[2] and "out must be set" in cli("split")[2]


def test_an_installed_method_is_open_to_every_command(tmp_path):
    """pip's record of the example's entry point, without the time that pip takes."""
    project = (ROOT / "examples" / "item_mean" / "pyproject.toml").read_text()
    record = tmp_path / "item_mean-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: item_mean\nVersion: 1\n")
    (record / "entry_points.txt").write_text(
        "[" + project.partition("entry-points.")[2].replace('"', "")
    )
    shutil.copy(ROOT / "examples" / "item_mean" / "item_mean.py", tmp_path)
    for arguments in (
        "train method=item_mean method.damping=2 tune=usual hydra.run.dir=run",
        "recommend model=run/model user=1 out=top.csv",
    ):
        command = [sys.executable, "-m", "peerage", *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert ("is not tuned" in done.stderr) == arguments.startswith("train")
    assert (
        metrics(tmp_path / "run")["method"] == "item_mean"
        and len(pd.read_csv(tmp_path / "top.csv")) == 10
    )


def test_folders_that_cannot_be_read_are_listed(cli, demo, monkeypatch):
    for name in ("good", "cut", "newer", "locked"):
        peerage.cross_validate(peerage.Bias(), demo, ranking=False, out=f"runs/{name}")
    Path("runs/cut/predictions.parquet").write_bytes(b"PAR1")
    Path("runs/newer/metrics.json").write_text(json.dumps(metrics("runs/newer") | {"format": 99}))
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    status, _, err = cli("evaluate", "runs=runs", "out=report")
    assert status == 0 and err.count("cannot be read") == 3 and "upgrade peerage" in err
    assert Path("report/report.html").read_text().count("cannot be read") == 3


def test_no_figure_drops_a_run(cli, demo):
    for number in range(9):
        model = peerage.KNN(
            similarity=["pearson", "cosine", "msd"][number % 3],
            jaccard=number // 3 == 1,
            item_based=number > 5,
        )
        peerage.cross_validate(model, demo, ranking=False, out=f"runs/{number}")
    labels = peerage.compare("runs", out="report")["method"]
    drawn = "".join(path.read_text() for path in Path("report/figures").glob("*by-the-user*"))
    assert len(labels) == 9 and all(label in drawn for label in labels) and "users behind" in drawn
