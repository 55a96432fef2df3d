"""One run: build objects from the config, evaluate, refit, and write the folder."""

import logging
from pathlib import Path
from typing import Any

from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf
from pydantic import InstanceOf, PositiveInt

from peerage.cli.display import print_scores, print_table
from peerage.data.datasets import Dataset
from peerage.data.splits import Split
from peerage.evaluation.protocol import Evaluation, evaluate
from peerage.evaluation.ranking import SAMPLED_USERS
from peerage.evaluation.runs import require_writable, write_run
from peerage.methods import method_name
from peerage.methods.base import Method
from peerage.model.model import Model
from peerage.runtime import Runtime

log = logging.getLogger(__name__)


class Job(Runtime):
    """The top level of the config."""

    method: InstanceOf[Method]
    dataset: InstanceOf[Dataset]
    split: InstanceOf[Split]
    refit: bool
    save: bool
    ranking: bool
    list_lengths: tuple[PositiveInt, ...]


def run(config: DictConfig, folder: Path) -> float | None:
    """Returns the MAE, for Hydra's optimising sweepers."""
    job = Job(**_build(OmegaConf.to_container(config, resolve=True)))
    require_writable(folder)
    ratings = job.dataset.load()
    log.info("Read %s: %s", job.dataset.title, ratings.summary())
    log.info("  %s", "; ".join(ratings.notes))

    model = Model(job.method, seed=job.seed, device=job.device, memory_gb=job.memory_gb)
    folds = job.split.cut(ratings, job.seed, job.dataset.reader())
    evaluation = evaluate(model, folds, ranking=job.ranking, list_lengths=job.list_lengths)
    description = _describe(job) | {"data_digest": ratings.digest()}
    description["split_digest"] = evaluation.split_digest
    _show(evaluation, description)
    if job.save and job.refit and len(model.ratings) < len(ratings):
        log.info("Fitting again on all %s ratings, to save", f"{len(ratings):,}")
        model.fit(ratings)
    if job.save:
        for rated in (ratings, *job.split.outside(ratings, job.dataset.reader())):
            model.withhold(rated)
    text = OmegaConf.to_yaml(config, resolve=True)
    write_run(folder, evaluation, description, text, model if job.save else None)
    log.info("Wrote %s", folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder)
    return evaluation.means.get("mae")


def _build(node: Any) -> Any:
    """Make each `_target_`. Hydra's `instantiate` resolves twice, which breaks a path with ${."""
    if not isinstance(node, dict):
        return node
    values = {name: _build(value) for name, value in node.items()}
    return get_class(values.pop("_target_"))(**values) if "_target_" in values else values


def _describe(job: Job) -> dict[str, Any]:
    return {
        "method": method_name(type(job.method)),
        "settings": job.method.model_dump(mode="json"),
        "dataset": job.dataset.title,
        "split": job.split.name,
        "split_settings": job.split.model_dump(mode="json"),
        "seed": job.seed,
        "device": job.device,
    }


def _show(evaluation: Evaluation, description: dict[str, Any]) -> None:
    rows: list[dict[str, Any]] = [
        {"fold": number, **scores} for number, scores in enumerate(evaluation.folds)
    ]
    if len(rows) > 1:
        rows.append({"fold": "mean", **evaluation.means})
    title = "\n{method} on {dataset}, split={split}, {device}".format(**description)
    print_scores(["fold"] * (len(rows) > 1), rows, title)
    means = evaluation.means
    if "ranked_users" in means:
        orders = {"default": "", "would try alone": "would_try_", "most popular": "popular_"}
        names = ("ndcg", "precision", "recall", "coverage")
        lists = (
            [order, *(f"{means[f'{prefix}{name}_at_10']:.4f}" for name in names)]
            for order, prefix in orders.items()
        )
        users = f"{means['ranked_users']:,.0f} users with a liked test item"
        sampled = "a sample of " * (means["ranked_users"] == SAMPLED_USERS)
        print_table(["order", "nDCG", *names[1:]], lists, f"\nTop-10 lists, for {sampled}{users}")
