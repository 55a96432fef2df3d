"""The model that is being served, and the switch to the next one that is saved in its folder."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from peerage.core.errors import PeerageError
from peerage.core.runtime import Runtime
from peerage.model.fitted import Fitted
from peerage.model.model import Model
from peerage.model.storage import load_model, rewriting, save_model, saved_digest
from peerage.model.warm_up import warm_up

POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


class Served(NamedTuple):
    """One model, which never changes. A request uses one from its start to its end."""

    model: Model
    fitted: Fitted
    digest: str
    names: list[dict[str, Any]]  # Each item's id as it was given, and any title.

    @classmethod
    def of(cls, model: Model, digest: str) -> Self:
        train = model.ratings
        names: list[dict[str, Any]] = [
            {"item": label} for label in train.item_index.labels.tolist()
        ]
        for own, title in zip(
            names, () if train.catalog.titles is None else train.catalog.titles, strict=False
        ):
            own["title"] = title
        warm_up(model.fitted)
        if model.fitted.predictor is not None:
            model.fitted.biases()
        return cls(model, model.fitted, digest, names)


class ModelFolder:
    """Holds the last whole model that the folder had."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self._folder, self._runtime, self._switching = folder, runtime, threading.RLock()
        self._seen = self._signature()
        self.current = self._load()
        self.refused = False  # Whether the folder now holds something that cannot be served.

    def watch(self, stopped: threading.Event) -> None:
        while not stopped.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        with self._switching:
            if (signature := self._signature()) == self._seen:
                return
            self._seen = signature
            try:
                self.current, self.refused = self._load(), False
            except Exception as error:  # Whatever is wrong with it, the old model can still serve.
                self.refused = True
                log.error(
                    "Still serving %s, since the new model is refused: %s",
                    self.current.digest,
                    error,
                )
            else:
                log.info("Serving %s", self.current.digest)

    def forget(self, users: Sequence[str]) -> int:
        """From the model in memory and on the disk. Other workers then load it, as any new one."""
        with self._switching, rewriting(self._folder):
            self.refresh()
            if self.refused:
                raise PeerageError(
                    "the model's folder is damaged, so nobody can be removed from it"
                )
            served = self.current
            model = Model.around(served.fitted, served.model.ranker)
            if count := model.forget(list(users)):
                digest = save_model(model.fitted, self._folder, replaces=served.digest)
                signature = self._signature()
                self.current = Served.of(model, digest)
                if saved_digest(self._folder) == digest:
                    self._seen = signature
        return count

    def _load(self) -> Served:
        fitted, ranker, digest = load_model(self._folder, self._runtime, None, None)
        return Served.of(Model.around(fitted, ranker), digest)

    def _signature(self) -> list[tuple[int, ...]]:
        """It covers every file, since a copy that is under way may have the manifest already."""
        with suppress(OSError):
            files = [path.stat() for path in sorted(self._folder.iterdir())]
            return [
                (each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in files
            ]
        return []
