import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from peerage.cli import main

NAME = "<b>x $a_$ 5%.csv"


@pytest.fixture(scope="module")
def report(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("study")
    demo.to_frame().to_csv(folder / NAME, index=False)
    data = ["train", "dataset=file", f"dataset.path={NAME}", "save=false", "ranking=false"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        main(
            [*data, "-m", "method=knn,pga", "method.k=5,20", "+audit=true", "hydra.sweep.dir=runs"]
        )
        main([*data, "method=pe", "method.swaps=20", "list_lengths=[5]", "hydra.run.dir=runs/pe"])
        main([*data, "method=mf", "method.epochs=1", "hydra.run.dir=runs/mf"])
        main([*data, "method=bias", "split.keep=3000", "hydra.run.dir=runs/fewer"])
        metrics = json.loads(Path("runs/fewer/metrics.json").read_text())
        Path("runs/fewer/metrics.json").write_text(json.dumps(metrics | {"title": "<b>x</b>"}))
        Path("runs/killed").mkdir()
        assert main(["evaluate", "runs=runs", "out=report"]) == 0
    return folder / "report"


def test_the_page_leads_with_the_answer_and_hides_nothing(report):
    page, summary = (report / "report.html").read_text(), pd.read_csv(report / "summary.csv")
    best = summary[summary["split.keep"].isna()].nsmallest(1, "mae").iloc[0]
    label = f"{best['method'].upper()} (k={best['method.k']:.0f})"
    assert f"{label} has the lowest MAE, {best['mae']:.4f}." in page
    assert "picked by their test scores" in page and "killed: unfinished" in page
    assert page.count("has the lowest MAE") == 2  # Fewer ratings are another split.
    assert len(summary) == 7 and not summary.filter(like="picked").size


def test_each_family_gets_its_pictures(report):
    names = " ".join(path.name for path in (report / "figures").iterdir())
    for words in ("against-k", "against-time", "user-s", "item-s", "genetic", "personal-weights"):
        assert words in names
    assert all(words in names for words in ("expertise", "svm", "training-mf", "ratings-kept"))
    assert "picked on test" in next(report.glob("figures/*mae-against-k*")).read_text()


def test_the_latex_table_escapes_text(report):
    latex = (report / "table.tex").read_text()
    assert r"\textless{}b\textgreater{}x \$a\_\$ 5\%.csv" in latex and r"95\% interval" in latex


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1280, 360])
def test_case_in_a_browser_charts_draw_offline_and_text_stays_text(report, width):
    from playwright.sync_api import sync_playwright

    problems, requests, address = [], [], (report / "report.html").as_uri()
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        drawn = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        text, bold = page.inner_text("body"), page.locator("b").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not problems and [url for url in requests if not url.startswith("data:")] == [address]
    assert len(drawn) == len(list((report / "figures").iterdir())) and all(drawn)
    assert "<b>x</b>" in text and NAME in text and bold == 0
