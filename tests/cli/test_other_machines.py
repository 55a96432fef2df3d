"""Output and options, as other systems and other people's names have them."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import peerage
from tests.samples import frame_of

ROOT = Path(__file__).parents[2]


def save_model(*items):
    frame = frame_of({"a": dict.fromkeys(items, 5), "b": {"x": 1}, "c": {items[0]: 4, "x": 2}})
    peerage.KNN().fit(frame).save("model")


@pytest.mark.parametrize("item", ["a\rb", "a;=1+1", "a\t=1+1", "a\r=1+1", "a\n@b"])
@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_case_an_awkward_id_is_one_cell_and_starts_no_formula(cli, item, ending):
    save_model(item)
    cli("recommend", "model=model", "user=b", f"out=top.{ending}")

    def rows(delimiter):
        with Path(f"top.{ending}").open(newline="") as file:
            return list(csv.reader(file, delimiter=delimiter))

    _, row = rows("," if ending == "csv" else "\t")
    assert row[2].replace("'", "") == item
    cells = [cell for delimiter in ",;\t" for row in rows(delimiter) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_case_a_pipe_in_another_code_page_gets_plain_text(cli):
    save_model("Łódź")
    command = [sys.executable, "-m", "peerage", "recommend", "model=model", "user=b"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and r"\u0141ód\u017a" in done.stdout.decode("cp1252")
    assert b"\x1b" not in done.stdout + done.stderr


def test_case_a_redirected_run_has_no_progress_bar(cli, monkeypatch):
    from tqdm import tqdm

    def at_once(*given, **style):
        return tqdm(*given, **style | {"delay": 0})

    monkeypatch.setattr("peerage.core.runtime.tqdm", at_once)
    status, out, err = cli("train", "method=pga")
    assert status == 0 and not {"\r", "\x1b"} & set(out + err)


def test_case_an_encoder_in_the_home_folder(cli, tiny_bert, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "bert (1)").symlink_to(tiny_bert)
    assert cli("train", "method=bert_cf", "method.encoder=~/bert (1)", "save=false")[0] == 0


def test_case_an_id_in_brackets(cli):
    save_model("[REC]", "REC", "y")
    assert cli("similar", "model=model", "item=[REC]", "out=like.csv")[0] == 0
    assert set(pd.read_csv("like.csv")["item"]) == {"[REC]"}


def test_case_a_colon_in_a_folder_and_hydras_chdir(cli, demo):
    demo.to_frame().to_parquet("r.parquet")
    data = ["dataset=file", "dataset.path=r.parquet", "hydra.job.chdir=true"]
    for method in ("bias", "knn"):
        assert cli("train", f"method={method}", *data, f"hydra.run.dir=run-12:30/{method}")[0] == 0
    assert cli("evaluate", "runs=run-12:30", "out=report-12:30")[0] == 0
    assert len(pd.read_csv("./report-12:30/summary.csv")) == 2


def test_nothing_tells_people_to_install_peerage_from_an_index():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.py")]
    pages += ROOT.glob("conf/**/*.yaml")
    texts = {page: page.read_text("utf-8").replace('"', "").replace("'", "") for page in pages}
    assert not [page for page, text in texts.items() if "install peerage" in text]
