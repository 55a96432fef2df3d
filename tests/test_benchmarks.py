import json
from pathlib import Path

import pytest

import peerage
from benchmarks import busy, lists, product, releases, stages
from benchmarks.__main__ import main
from peerage.core.runtime import Runtime
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.evaluation.protocol import evaluate
from peerage.neighbors.kernels import TileKernel


@pytest.fixture
def benchmark_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])

    def run(*arguments):
        main(["--datasets", "demo", "--out", str(tmp_path / "out.json"), *arguments])
        return json.loads((tmp_path / "out.json").read_text())["results"]["demo"]

    return run


def test_everyone_is_scored_on_the_same_split(benchmark_demo, demo):
    results = benchmark_demo("--methods", "knn", "--peers", "surprise")
    expected = evaluate(peerage.KNN(), Holdout().cut(demo)).means["mae"]
    assert results["knn"]["mae"] == pytest.approx(expected)
    assert results["surprise"]["mae"] == pytest.approx(expected, abs=0.005)


def test_running_out_of_memory_is_reported(benchmark_demo):
    results = benchmark_demo("--methods", "--peers", "surprise", "--limit-gb", "0.01")
    assert "out of memory" in results["surprise"]["failure"]


def test_lists_are_scored_as_a_run_scores_them(monkeypatch, capsys, demo):
    monkeypatch.chdir(Path(__file__).parents[1])
    lists.main(["--datasets", "demo", "--methods", "cooccurrence,k=5"])
    means = evaluate(peerage.Cooccurrence(k=5), Holdout().cut(demo)).means
    assert capsys.readouterr().out.split()[-1] == f"{means['ndcg_at_10']:.4f}"


def test_every_step_is_timed_on_a_shape(monkeypatch, capsys):
    monkeypatch.chdir(Path(__file__).parents[1])
    stages.main(["--datasets", "200x100x2000", "--methods", "knn", "bert_cf"])
    timed, refused = capsys.readouterr().out.strip().splitlines()[-2:]
    assert len([float(cell) for cell in timed.split()[1:]]) == len(stages.STEPS) + 2
    assert "bert_cf" in refused and "failed" in refused


def test_the_rates_are_the_operations_over_the_measured_time(monkeypatch):
    done, total = [], TileKernel.total

    def counted(kernel, own_power, other_power, span):
        result = total(kernel, own_power, other_power, span)
        ratings = kernel._others.starts[span.stop] - kernel._others.starts[span.start]
        done.append((2 * ratings * result.size(1), 2 * 100 * result.numel()))
        return result

    monkeypatch.setattr(TileKernel, "total", counted)
    monkeypatch.setattr(product, "seconds", lambda job: job() or 0.5)
    rates = product.rates("200x100x2000", Runtime(device="cpu"))
    assert rates == pytest.approx([sum(each) / 3 / 0.5 for each in zip(*done, strict=True)])


def test_another_checkout_is_timed_with_its_own_source(tmp_path, capsys):
    package = tmp_path / "src" / "peerage"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('the other source')")
    releases.main([str(tmp_path), "--jobs", "predict:40x30x150"])
    other, own = capsys.readouterr().out.strip().splitlines()[-2:]
    train, test = next(Holdout().cut(long_tailed(40, 30, 150)))
    rmse = evaluate(peerage.Learned(), [(train, test)]).means["rmse"]
    assert "the other source" in other and float(own.split()[-1]) == pytest.approx(rmse, abs=1e-4)


def test_a_busy_machine_is_timed_on_methods_that_predict_ratings():
    assert {"knn", "pe", "mf", "learned"} <= set(busy.USUAL)
    assert not {"popular", "cooccurrence", "ease", "ials"} & set(busy.PREDICTORS)
