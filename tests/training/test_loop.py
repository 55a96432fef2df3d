import signal

import pandas as pd
import pytest
import torch

import peerage
from peerage.core.runtime import Runtime
from peerage.data.datasets.demo import demo
from peerage.data.splits import hold_out
from peerage.training.factors import Factors
from peerage.training.module import Regressor
from peerage.training.network import Examples, TrainingConfig

SMALL = demo(n_users=40, n_items=30)


@pytest.fixture
def steps(monkeypatch, tmp_path):
    """Counts training steps, and presses Ctrl-C at step `stop_at`."""
    monkeypatch.setenv("PEERAGE_CACHE", str(tmp_path))
    counter, step = {"done": 0, "stop_at": None}, Regressor.training_step

    def counted(module, rows):
        if counter["done"] == counter["stop_at"]:
            raise KeyboardInterrupt
        counter["done"] += 1
        return step(module, rows)

    monkeypatch.setattr(Regressor, "training_step", counted)
    return counter


def interrupt(model, ratings, steps, at):
    steps.update(done=0, stop_at=at)
    with pytest.raises(KeyboardInterrupt):
        model.fit(ratings)
    steps.update(done=0, stop_at=None)


@pytest.mark.parametrize("method", ["MF", "BertMore"])
def test_a_resumed_run_ends_where_an_uninterrupted_one_does(method, tiny_bert, steps, tmp_path):
    text = {"encoder": tiny_bert, "numbers": "sentence", "use": ["metadata"], "batch_size": 8}
    model = getattr(peerage, method)(epochs=3, **text if method == "BertMore" else {})
    whole, total = model.fit(SMALL).state, steps["done"]
    interrupt(model, SMALL, steps, at=total * 6 // 10)
    assert "validation_loss" in pd.read_csv(next(tmp_path.rglob("metrics.csv")))
    resumed = model.fit(SMALL).state
    assert 0 < steps["done"] < 0.7 * total
    assert resumed["training"] == whole["training"]
    assert all(resumed["network"][name].equal(tensor) for name, tensor in whole["network"].items())
    assert not list(tmp_path.rglob("*.ckpt"))


def test_other_data_or_settings_never_resume(steps):
    peerage.MF(epochs=3).fit(SMALL)
    total = steps["done"]
    interrupt(peerage.MF(epochs=3), SMALL, steps, at=total - 1)
    changed = SMALL.to_frame().assign(rating=lambda frame: 6 - frame["rating"])
    peerage.MF(epochs=3).fit(changed)
    peerage.MF(epochs=3, learning_rate=0.01).fit(SMALL)
    assert steps["done"] == 2 * total


def test_the_best_checkpoint_is_kept():
    model = peerage.MF(regularization=1e-3, validation=0.3, epochs=20).fit(SMALL)
    losses, validation = (
        pd.DataFrame(model.state["training"]),
        hold_out(model.ratings, 0.3, 0, keep_everyone=True)[1],
    )
    kept = (
        model.fitted.predictor.predict(validation.users, validation.items).values
        - validation.values
    ).square()
    assert kept.mean().item() == pytest.approx(losses["validation_loss"][1:].min(), rel=1e-5)
    assert kept.mean() < 0.95 * losses["validation_loss"].iloc[-1]


def test_training_leaves_the_process_as_it_found_it(steps, capsys):
    before = signal.getsignal(signal.SIGINT), torch.get_rng_state().tolist()
    interrupt(peerage.MF(), SMALL, steps, at=3)
    peerage.MF(epochs=1).fit(SMALL)
    assert (signal.getsignal(signal.SIGINT), torch.get_rng_state().tolist()) == before
    assert capsys.readouterr() == ("", "")


def test_a_run_logs_its_losses_to_csv(cli):
    cli(
        "train", "method=mf", "method.epochs=3", "split=kfold", "split.folds=2", "hydra.run.dir=run"
    )
    log = pd.read_csv("run/training.csv")
    assert log["fold"].tolist() == [0] * 4 + [1] * 4
    assert log["validation_loss"][3] < log["validation_loss"][0]


@pytest.mark.parametrize("name", ["best.ckpt", "last.ckpt"])
def test_case_an_empty_checkpoint_is_made_again(steps, tmp_path, name):
    model = peerage.MF(epochs=3)
    whole, total = model.fit(SMALL).state["training"], steps["done"]
    interrupt(model, SMALL, steps, at=total - 1)
    next(tmp_path.rglob(name)).write_bytes(b"")
    assert model.fit(SMALL).state["training"] == whole and steps["done"] == total


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_case_mf_learns_alike_on_any_unit(unit):
    frame = SMALL.to_frame()
    usual, scaled = (
        peerage.MF().fit(frame.assign(rating=frame["rating"] * each)).predict(frame)["prediction"]
        for each in (1, unit)
    )
    assert (scaled / unit).tolist() == pytest.approx(usual.tolist(), abs=0.01)


def test_the_penalties_gradients_are_those_of_autograd():
    network = Factors(SMALL, 3, 1.5)
    examples = Examples((SMALL.users, SMALL.items), SMALL.values)
    config = TrainingConfig(1, 16, 0.1, loss_unit=2.0)
    module = Regressor(network, examples, examples, config, Runtime(device="cpu"))
    tables = network.users, network.items
    penalty = sum(
        (table.square() * network.costs(counts, 3)).sum() * network.std**2
        for table, counts in zip(tables, SMALL.counts, strict=True)
    )
    rows = torch.arange(16)
    expected = torch.autograd.grad((module.loss(rows) + penalty / len(SMALL)) / 2, tables)
    (module.loss(rows) / 2).backward()
    module.on_before_optimizer_step(None)
    torch.testing.assert_close(tuple(table.grad for table in tables), expected)
