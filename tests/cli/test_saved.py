import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import peerage
from peerage.cli import COMMANDS
from tests.pages import ROOT, blocks_of, run_page
from tests.samples import frame_of

TEXTS = ["=1+1", "<b>x</b>", "{=A1}", "http://localhost/x", "@x", "007", "NA", "[red]é"]
MODEL = "model=run/model"
RESULT = "user,item,prediction,source\n1,1,4.0,method\n"


def read_csv(path):
    return pd.read_csv(path, dtype={"user": str, "item": str}, keep_default_na=False)


@pytest.fixture
def trained(cli, demo):
    peerage.KNN().fit(demo).save("run/model")
    return peerage.load("run/model")


def test_the_python_page_runs_as_written():
    names = {}
    for _, block in blocks_of("python.md"):
        exec(block, names)
    assert len(names["model"].recommend(1)) == 10


def test_the_page_on_ones_own_method_runs_outside_the_package(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "item_mean", tmp_path / "own")
    source, script, config, commands, entry = (block for _, block in blocks_of("own-method.md"))
    assert source == (folder / "item_mean.py").read_text()
    assert config == (folder / "conf" / "method" / "item_mean.yaml").read_text()
    assert entry in (folder / "pyproject.toml").read_text()
    for arguments in [["-c", script], *(shlex.split(line)[1:] for line in commands.splitlines())]:
        command = [sys.executable, *arguments]
        printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    assert re.findall(r"^\d +(KNN|Bias|ItemMean) ", printed.stdout, flags=re.MULTILINE) == [
        "KNN",
        "Bias",
        "ItemMean",
    ]


def test_the_tutorial_runs_as_written(cli, monkeypatch):
    """On the sample's commoner films, to be quick."""
    monkeypatch.setattr(peerage, "load_dataset", partial(peerage.load_dataset, min_ratings=60))
    assert len(run_page("tutorial.md", cli)) >= 6
    assert read_csv("top.csv").groupby("user").size().eq(10).all()


@pytest.mark.parametrize("split", ["split=holdout", "split=given split.test=test.csv"])
def test_case_no_list_holds_an_item_rated_anywhere_in_the_input(cli, demo, split):
    frame = demo.to_frame()
    frame[::5].to_csv("test.csv", index=False)
    (frame.drop(frame.index[::5]) if "given" in split else frame).to_csv("r.csv", index=False)
    options = ["method=knn", "dataset=file", "dataset.path=r.csv", *split.split()]
    cli("train", *options, "hydra.run.dir=run")
    assert cli("recommend", MODEL, "out=top.csv")[0] == 0
    top = read_csv("top.csv")
    assert len(top) == 10 * demo.n_users and top.merge(frame, on=["user", "item"]).empty


@pytest.mark.parametrize(
    "content",
    [
        "user,item\n9,3\n?,3\n1,2\n9,3\n",
        "9 3\n? 3\n1 2\n9 3",
        "MovieID;x;UserID\n3;;9\n3;;?\n2;;1\n3;;9",
    ],
)
def test_predict_keeps_the_files_order(cli, trained, content):
    Path("pairs.csv").write_text(content)
    cli("predict", MODEL, "pairs=pairs.csv", "out=out.parquet")
    expected = trained.predict([9, "?", 1, 9], [3, 3, 2, 3])
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


@pytest.mark.parametrize(
    "content", ["item,rating\n1,5\n2,1.5\n", "1;5\n2;1,5\n", "Stars,User,Film\n5,me,1\n1.5,me,2"]
)
def test_a_profile_file_gives_the_python_result(cli, trained, content):
    Path("me.csv").write_text(content)
    cli("recommend", MODEL, "profile=me.csv", "out=top.csv")
    expected = trained.recommend(profile={1: 5, 2: 1.5})
    assert read_csv("top.csv")["prediction"].tolist() == pytest.approx(expected["prediction"])


@pytest.mark.parametrize("header", ["", "user_id\n"])
def test_users_and_candidates_come_from_files(cli, trained, header):
    Path("users.txt").write_text(header + "7\n3\n")
    Path("items.txt").write_text(header.replace("user", "item") + "1\n2\n")
    cli(
        "recommend",
        MODEL,
        "users=users.txt",
        "candidates=items.txt",
        "allow_rated=true",
        "out=t.csv",
    )
    top = read_csv("t.csv")
    assert top["user"].tolist() == ["7", "7", "3", "3"] and set(top["item"]) == {"1", "2"}


def test_case_text_stays_text_in_every_output(cli):
    ratings = peerage.Ratings.from_frame(frame_of({"a": dict.fromkeys(TEXTS, 5), "b": {"x": 1}}))
    titled = peerage.with_items(ratings, pd.DataFrame({"item": TEXTS, "title": TEXTS}))
    peerage.Bias().fit(titled).save("run/model")
    results = [
        cli("recommend", MODEL, "user=b", f"out=top.{e}") for e in ("xlsx", "parquet", "csv")
    ]
    cells = [cell for row in openpyxl.load_workbook("top.xlsx").active["C2:C9"] for cell in row]
    assert {(c.value, c.data_type, c.hyperlink) for c in cells} == {(t, "s", None) for t in TEXTS}
    assert set(pd.read_parquet("top.parquet")["title"]) == set(TEXTS)
    assert set(read_csv("top.csv")["title"]) == {"'" * (t[0] in "=@") + t for t in TEXTS}
    assert "apostrophe" in results[2][2]
    printed = cli("recommend", MODEL, "user=b")[1]
    assert all(text in printed for text in TEXTS)


def test_explain_and_similar_print_titles(cli, trained):
    status, out, _ = cli("explain", MODEL, "user=1", "item=2")
    assert status == 0 and trained.title(2) in out and "user's mean" in out and "you liked" in out
    assert trained.similar_items(2)["title"][0] in cli("similar", MODEL, "item=2")[1]
    cli("similar", MODEL, "all=users", "n=2", "out=similar.jsonl")
    assert len(pd.read_json("similar.jsonl", lines=True)) == 2 * trained.ratings.n_users


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("recommend n=0", "n='0'"),
        ("recommend usr=1", "unknown option 'usr'; try user"),
        ("recommend users=kept.csv profile=bad.csv", "only one of"),
        (
            "recommend profile=bad.csv out=kept.csv",
            "bad.csv, line 3, column 'rating': '9' is outside",
        ),
        ("recommend out=top.pdf", "should end in one of"),
        ("recommend candidates=missing.txt out=kept.csv", "missing.txt does not exist"),
        ("predict pairs=bad.csv out=kept.csv", "no user column"),
        ("predict pairs=kept.csv out=./kept.csv", "would overwrite an input"),
        ("explain user=1", "item must be set"),
        ("similar", "give one of"),
        ("similar item=?", "no ratings for the item"),
    ],
)
def test_case_bad_input_gets_one_line_and_loses_nothing(cli, trained, arguments, message):
    Path("bad.csv").write_text("item,rating\n1,5\n2,9\n")
    Path("kept.csv").write_text(RESULT)
    status, _, err = cli(*arguments.split(), MODEL)
    assert status != 0 and message in err and len(err.splitlines()) == 1
    assert Path("kept.csv").read_text() == RESULT


def test_a_write_that_fails_halfway_keeps_the_old_file(cli, trained, monkeypatch):
    def fail(frame, path, **_):
        Path(path).write_text("half")
        raise OSError("disk full")

    Path("top.csv").write_text(RESULT)
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    assert "disk full" in cli("recommend", MODEL, "out=top.csv")[2]
    assert Path("top.csv").read_text() == RESULT and len(list(Path().iterdir())) == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_an_example(cli, command):
    status, out, _ = cli(command, "--help")
    assert not status and f"peerage {command} " in out
