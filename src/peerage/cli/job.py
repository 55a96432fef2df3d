"""One run: build objects from the config, evaluate, refit, and write the folder."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from omegaconf import DictConfig, OmegaConf
from pydantic import InstanceOf

from peerage.cli.configs import build
from peerage.cli.display import print_run
from peerage.cli.sweeps import folder_in_sweep
from peerage.core.errors import MissingSideData
from peerage.core.ranks import launched
from peerage.core.runtime import Runtime
from peerage.data.datasets import Dataset
from peerage.data.ratings import Ratings
from peerage.data.splits import Split
from peerage.evaluation.external import External, ExternalResults
from peerage.evaluation.protocol import Extras
from peerage.evaluation.records import Run
from peerage.evaluation.runs import require_writable, write_run
from peerage.evaluation.study import measure
from peerage.methods.base import Method
from peerage.model.measures import USUAL_OF_LISTS, USUAL_OF_RATINGS, Measure
from peerage.model.model import Model

log = logging.getLogger(__name__)


class Job(Runtime, Extras):
    """The top level of the config."""

    method: InstanceOf[Method] | InstanceOf[External]
    ranker: InstanceOf[Method] | None
    dataset: InstanceOf[Dataset]
    split: InstanceOf[Split]
    tune: dict[str, Any] | Literal["usual"]
    metric: str | None
    refit: bool
    save: bool
    skip_unsuited: bool = False  # Only the experiments set this.

    def contender(self) -> Model | ExternalResults:
        runtime = self.model_dump(include=set(Runtime.model_fields))
        if isinstance(self.method, External):
            return ExternalResults(self.method, Runtime(**runtime))
        return Model(self.method, ranker=self.ranker, tune=self.tune, metric=self.metric, **runtime)

    def extras(self) -> dict[str, Any]:
        needs_own_fit = self.tune or self.save or self.ranking or self.list_lengths or self.metric
        extras = self.model_dump(include=set(Extras.model_fields))
        return extras | {"shared_k": ()} if needs_own_fit else extras

    def loss(self, metrics: dict[str, Any]) -> float | None:
        """`metric`, or else the MAE or nDCG@10, with its sign turned if higher is better."""
        measures = [*map(Measure.of, filter(None, [self.metric])), USUAL_OF_RATINGS, USUAL_OF_LISTS]
        return next((m.sign * metrics[m.name] for m in measures if m.name in metrics), None)


def run(config: DictConfig, folder: Path, *, sweeping: bool = False) -> float | None:
    """Returns the loss, for Hydra's optimising sweepers. A sweep keeps an equal, finished run."""
    options: dict[str, Any] = {"distributed": launched(), **build(config)}
    job = Job(**options)
    model, text = job.contender(), OmegaConf.to_yaml(config, resolve=True)
    saved = model if job.save and isinstance(model, Model) else None
    if sweeping and (found := folder_in_sweep(folder, text)) != folder:
        _remove_if_empty(folder)
        folder = found
    require_writable(folder)
    ratings, reader = job.dataset.load(), job.dataset.reader()
    split = job.split.for_data(ratings)
    outside = split.outside(ratings, reader)
    inputs: list[Ratings | ExternalResults] = [ratings, *outside]
    inputs += [model] if isinstance(model, ExternalResults) else []
    require_writable(folder, [key for each in inputs for key in each.inputs])
    digests = [text, version("peerage"), ratings.side_digest(), *(each.digest() for each in inputs)]
    key = hashlib.sha256(" ".join(digests).encode()).hexdigest()[:16]
    earlier = Run.read(folder) if sweeping else None
    if job.broadcast(earlier is not None and earlier.details.get("key") == key):
        log.info("Already finished: %s", _short(folder))
        return job.loss(earlier.metrics) if earlier else None
    log.info("Read %s: %s", job.dataset.title, ratings.summary())
    log.info("  %s", "; ".join(ratings.notes))

    try:
        if saved is not None and job.refit:
            saved.require_suited(ratings)
        finished = measure(
            model, ratings, job.dataset.title, split, job.seed, reader, **job.extras()
        )
    except MissingSideData as error:
        if not job.skip_unsuited:
            raise
        log.info("Skipped, since %s", error)
        _remove_if_empty(folder)
        return None
    evaluation = finished.evaluation
    metrics = evaluation.means | {"folds": evaluation.folds, "chosen": evaluation.chosen}
    print_run(Run(folder, metrics | finished.description), job.cutoffs, job.ranked_users)
    if saved is not None and job.refit:
        if saved.ratings.n_events < ratings.n_events:
            log.info("Fitting again on all %s, to save", ratings.counted())
            saved.refit(replace(ratings, split=saved.ratings.split))
        for part in outside:
            saved.withhold(part)
    if job.is_rank_zero:
        write_run(
            folder, evaluation, finished.description, {"key": key} | finished.usage, text, saved
        )
        log.info("Wrote %s", _short(folder))
    return job.loss(metrics)


def _remove_if_empty(folder: Path) -> None:
    """`evaluate` would list the empty folder that Hydra made as an unfinished run."""
    with suppress(OSError):
        folder.rmdir()


def _short(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if Path.cwd() in folder.parents else folder
