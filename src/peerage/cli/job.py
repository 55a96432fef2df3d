"""One run: build objects from the config, evaluate, refit, and write the folder."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf
from pydantic import InstanceOf, PositiveInt

from peerage.cli.display import print_lists, print_scores
from peerage.cli.sweeps import folder_in_sweep
from peerage.core.errors import MissingSideData
from peerage.core.ranks import launched
from peerage.core.runtime import Runtime
from peerage.data.datasets import Dataset
from peerage.data.splits import Split
from peerage.evaluation.details import watching_memory
from peerage.evaluation.protocol import Evaluation, evaluate
from peerage.evaluation.records import Run
from peerage.evaluation.runs import require_writable, write_run
from peerage.methods import method_name
from peerage.methods.base import Method
from peerage.model.model import Model

log = logging.getLogger(__name__)


class Job(Runtime):
    """The top level of the config."""

    method: InstanceOf[Method]
    ranker: InstanceOf[Method] | None
    dataset: InstanceOf[Dataset]
    split: InstanceOf[Split]
    tune: dict[str, Any] | Literal["usual"]
    refit: bool
    save: bool
    ranking: bool
    cutoffs: tuple[PositiveInt, ...]
    ranked_users: PositiveInt | Literal["all"]
    list_lengths: tuple[PositiveInt, ...]
    # Only the experiments set these.
    audit: bool = False
    skip_unsuited: bool = False
    shared_k: tuple[PositiveInt, ...] = ()

    @property
    def needs_own_fit(self) -> bool:
        return bool(self.tune or self.save or self.ranking or self.list_lengths)


def run(config: DictConfig, folder: Path, *, sweeping: bool = False) -> float | None:
    """Returns the loss, for Hydra's optimising sweepers. A sweep keeps an equal, finished run."""
    job = Job(**{"distributed": launched()} | _build(OmegaConf.to_container(config, resolve=True)))
    runtime = job.model_dump(include=set(Runtime.model_fields))
    model = Model(job.method, ranker=job.ranker, tune=job.tune, **runtime)
    text = OmegaConf.to_yaml(config, resolve=True)
    if sweeping and (found := folder_in_sweep(folder, text)) != folder:
        _remove_if_empty(folder)
        folder = found
    require_writable(folder)
    ratings = job.dataset.load()
    job = job.model_copy(update={"split": job.split.for_data(ratings)})
    if job.save and job.refit:
        model.require_suited(ratings)
    rated = [ratings, *job.split.outside(ratings, job.dataset.reader())]
    require_writable(folder, [key for part in rated for key in part.inputs])
    digests = [part.digest() for part in rated]
    inputs = [text, version("peerage"), ratings.side_digest(), *digests]
    key = hashlib.sha256(" ".join(inputs).encode()).hexdigest()[:16]
    earlier = Run.read(folder) if sweeping else None
    if job.broadcast(earlier is not None and earlier.details.get("key") == key):
        log.info("Already finished: %s", _short(folder))
        return _loss(earlier.metrics) if earlier else None
    log.info("Read %s: %s", job.dataset.title, ratings.summary())
    log.info("  %s", "; ".join(ratings.notes))

    folds, usage = job.split.cut(ratings, job.seed, job.dataset.reader()), {"key": key}
    try:
        with watching_memory(usage):
            extras = job.model_dump(
                include={"ranking", "cutoffs", "ranked_users", "list_lengths", "audit"}
            )
            evaluation = evaluate(
                model, folds, shared_k=() if job.needs_own_fit else job.shared_k, **extras
            )
    except MissingSideData as error:
        if not job.skip_unsuited:
            raise
        log.info("Skipped, since %s", error)
        _remove_if_empty(folder)
        return None
    evaluation.details.update(usage)
    description = _describe(
        job, len(ratings) or ratings.n_events, digests[0], evaluation.split_digest
    )
    _show(evaluation, description, job)
    if job.save:
        if job.refit and model.ratings.n_events < ratings.n_events:
            log.info("Fitting again on all %s, to save", ratings.counted())
            model.fit(replace(ratings, split=model.ratings.split))
        for part in rated:
            model.withhold(part)
    if job.is_rank_zero:
        write_run(folder, evaluation, description, text, model if job.save else None)
        log.info("Wrote %s", _short(folder))
    return _loss(evaluation.means)


def _loss(metrics: dict[str, Any]) -> float | None:
    """The MAE or, from a method that only ranks, minus the nDCG."""
    return metrics.get("mae", -metrics["ndcg_at_10"] if "ndcg_at_10" in metrics else None)


def _remove_if_empty(folder: Path) -> None:
    """`evaluate` would list the empty folder that Hydra made as an unfinished run."""
    with suppress(OSError):
        folder.rmdir()


def _short(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder


def _build(node: Any) -> Any:
    """Make each `_target_`. Hydra's `instantiate` resolves twice, which breaks a path with ${."""
    if not isinstance(node, dict):
        return node
    values = {name: _build(value) for name, value in node.items()}
    return get_class(values.pop("_target_"))(**values) if "_target_" in values else values


def _describe(job: Job, ratings: int, data_digest: str, split_digest: str) -> dict[str, Any]:
    ranker = job.method if job.method.ranks_items else job.ranker
    return {
        "method": method_name(type(job.method)),
        "settings": job.method.model_dump(mode="json"),
        "ranker": None if ranker is None else method_name(type(ranker)),
        "ranker_settings": {}
        if ranker is None or ranker is job.method
        else ranker.model_dump(mode="json"),
        "dataset": job.dataset.title,
        "ratings": ratings,
        "data_digest": data_digest,
        "split_digest": split_digest,
        "split": job.split.name,
        "split_settings": job.split.model_dump(mode="json"),
        "seed": job.seed,
        "device": job.device,
        "ranks": int(os.environ["WORLD_SIZE"]) if job.distributed else 1,
    }


def _show(evaluation: Evaluation, description: dict[str, Any], job: Job) -> None:
    rows: list[dict[str, Any]] = [
        {"fold": number, **scores} for number, scores in enumerate(evaluation.folds)
    ]
    if len(rows) > 1:
        rows.append({"fold": "mean", **evaluation.means})
    rows = [row | {"ranker": description["ranker"]} for row in rows]
    title = "\n{method} on {dataset}, split={split}, {device}".format(**description)
    print_scores(["fold"] * (len(rows) > 1), rows, title)
    for number, choice in enumerate(evaluation.chosen):
        print(f"Fold {number} chose", *(f"{name}={value}" for name, value in choice.items()))
    if "ranked_users" in (means := evaluation.means):
        sampled = means["ranked_users"] == job.ranked_users
        for cutoff in job.cutoffs:
            print_lists(
                means, description["method"], description["ranker"], cutoff, sampled=sampled
            )
