"""Run on the stand-in device, in a process of its own. Writes what happened as JSON."""

import json
import sys
import traceback
from pathlib import Path

import pytest
import torch

import peerage
from peerage.core import runtime
from peerage.data.datasets.synthetic import long_tailed
from peerage.data.splits import Holdout
from peerage.estimators import estimator_class
from peerage.evaluation.protocol import evaluate
from peerage.methods.experts.svm import fit_svm
from peerage.methods.learned.latent import fit_latent
from peerage.neighbors import comparison, dense_blocks, search
from peerage.training import loop, network
from peerage.training.module import Regressor
from tests.devices import stand_in
from tests.devices.calls import (
    FOLDS,
    RATINGS,
    TRAIN,
    UPDATED,
    answers_after_an_update,
    answers_on_a_log,
    every_answer,
    fit_and_measure,
)

CARD = str(stand_in.CARD)
SETTINGS, FOLDER = json.loads(sys.argv[1]), Path(sys.argv[2])
train_network = loop.train_network


def train_on_cpu(model, examples, validation, config, on_card, key):
    """Lightning knows no such device. It gets copies, once the card has computed both losses."""
    module = Regressor(model, examples, validation, config, on_card)
    module.loss(config.order(examples, on_card.generator())[:8]), module.validation_loss()
    copies = [
        network.Examples(tuple(t.cpu() for t in e.inputs), e.targets.cpu())
        for e in (examples, validation)
    ]
    losses = train_network(model.cpu(), *copies, config, runtime.Runtime(device="cpu"), key)
    model.to(CARD)
    return losses


def whole_method(name):
    model = estimator_class(name)(**SETTINGS[name], device=CARD, memory_gb=1)
    metrics = fit_and_measure(model)
    model.withhold(RATINGS)
    model.save(FOLDER / name)
    loaded = peerage.load(FOLDER / name, device=CARD, memory_gb=1)
    return {
        "log": answers_on_a_log(model) if model.method.ranks_items else None,
        "metrics": metrics,
        "answers": every_answer(loaded),
        "updated": answers_after_an_update(loaded) if name in UPDATED else None,
    }


def counted(work, *arguments):
    stand_in.counts.clear()
    work(*arguments)
    return dict(stand_in.counts)


def costs():
    """The counts with few steps or chunks, and with many."""
    card, found = {"device": CARD, "memory_gb": 1}, {}
    for name, steps, others in (
        ("pga", "generations", {"stop_mae": 0.1}),
        ("pe", "swaps", {"swaps_at_once": 2}),
        ("bias", "sweeps", {}),
        ("ials", "sweeps", {}),
    ):
        models = (estimator_class(name)(**{steps: n}, **others, **card) for n in (2, 20))
        found[name] = [counted(model.fit, TRAIN) for model in models]
    matrix = TRAIN.to(CARD).by_user
    known = (
        matrix.values,
        torch.zeros(TRAIN.n_items, device=CARD),
        matrix.values[:0].view(TRAIN.n_items, 0),
    )
    found["factors"] = [counted(fit_latent, matrix.centered(), *known, 4, n) for n in (2, 20)]
    problem = matrix.values[:, None], matrix.columns > 9, *torch.ones(2, device=CARD)
    found["svm"] = [counted(fit_svm, *problem, n) for n in (2, 20)]
    found["knn"] = [counted(peerage.KNN(**card).fit(TRAIN).predict, TRAIN.to_frame())]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "BYTES_PER_CANDIDATE", 10**5)
        patch.setattr(dense_blocks, "SUMS_ALIVE", 10**5)
        found["knn"].append(counted(peerage.KNN(**card).fit(TRAIN).predict, TRAIN.to_frame()))
    return found


def other_paths():
    """Very sparse data, a tail of items, a Gaussian, a small pool, a shared pass and tuning."""
    card, sparse = (
        {"device": CARD, "memory_gb": 1},
        list(Holdout().cut(long_tailed(700, 400, 3000))),
    )
    comparison.CO_RATING_COST, usual = 0, comparison.CO_RATING_COST
    runs = [
        evaluate(m(ranker=peerage.EASE(exact_items=50), **card), sparse, ranking=True)
        for m in (peerage.PGA, peerage.SU)
    ]
    comparison.CO_RATING_COST = usual
    dense = list(Holdout().cut(long_tailed(3000, 20, 15_000)))
    runs += [evaluate(peerage.Learned(epochs=1, sweeps=1, k=3, **card), dense)]
    pooled = Holdout().cut(long_tailed(400, 200, 12_000))
    runs += [evaluate(peerage.Learned(epochs=1, sweeps=1, pool=2000, **card), pooled)]
    runs += [evaluate(peerage.PGA(k=3, device=CARD, memory_gb=0.05), dense)]
    runs += [evaluate(peerage.WGA(k=5, **card), FOLDS, shared_k=[5, 9])]
    runs += [evaluate(peerage.KNN(item_based=True, tune={"k": [3, 9]}, **card), FOLDS)]
    return [run.means["mae"] for run in runs]


def broken_rules():
    """The message for each thing that a card would refuse."""
    on_card, messages = torch.ones(2, device=CARD), []
    for attempt in (
        lambda: on_card + torch.ones(2),
        on_card.numpy,
        lambda: torch.ones(2)[on_card.long()],
    ):
        try:
            attempt()
        except (RuntimeError, TypeError) as error:
            messages.append(str(error))
    waits = []
    for read in (
        on_card.tolist,
        on_card.cpu,
        lambda: torch.linalg.cholesky(on_card.diag()),
        lambda: torch.linalg.solve(on_card.diag(), on_card),
        on_card.exp,
    ):
        stand_in.counts.clear()
        read()
        waits.append(stand_in.counts["waits"])
    return {"messages": messages, "waits": waits}


def attempt(work, *arguments):
    try:
        with stand_in.Literals(), stand_in.Factories():
            return work(*arguments)
    except Exception:
        return {"failure": traceback.format_exc()}


runtime.card_names = lambda: [CARD]
runtime.Runtime.generator = lambda self: stand_in.CardGenerator().manual_seed(self.seed)
loop.train_network = train_on_cpu
results = {name: attempt(whole_method, name) for name in SETTINGS}
results |= {work.__name__: attempt(work) for work in (costs, other_paths, broken_rules)}
(FOLDER / "results.json").write_text(json.dumps(results))
