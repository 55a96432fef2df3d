"""Another tool's predictions or lists, checked against the fold that they claim to answer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.core.errors import PeerageError
from peerage.core.runtime import Runtime
from peerage.core.settings import Settings
from peerage.data.columns import Roles
from peerage.data.ids import IdIndex, parse_ids
from peerage.data.io.formats import FileOptions, open_table
from peerage.data.io.table import Table
from peerage.data.names import plain
from peerage.data.ratings import Ratings
from peerage.data.values import parse_ratings
from peerage.model.fitted import Answers
from peerage.model.list_quality import RankingTask

# The usual names of the column that holds the answer, the likeliest first.
PREDICTION_NAMES = ("prediction", "predicted", "estimate", "est", "score")
LIST_NAMES = ("rank", "score")
SAME_SPLIT = "Use the dataset, split and seed that `peerage split` had"

log = logging.getLogger(__name__)


class External(Settings):
    """`method=external`. Each is a file or a frame, with a column `fold` if there are several."""

    label: str = "external"
    predictions: Any = None  # user, item, prediction
    lists: Any = None  # user, item, rank; or a score in place of the rank


@dataclass(frozen=True)
class _Rows:
    """A table of pairs, each with a number and a fold."""

    table: Table
    columns: dict[str, int]  # user, item, and the number's own name
    values: np.ndarray
    folds: np.ndarray

    @classmethod
    def read(cls, source: Any, names: Sequence[str], origin: str) -> Self:
        roles = Roles({"user": None, "item": None})
        table = open_table(source, roles, FileOptions(), origin)
        header = [plain(name) for name in table.names or ()]
        if (name := next((name for name in names if name in header), None)) is None:
            raise PeerageError(f"{table.origin} needs a header with user, item and {names[0]}")

        def numbers(name: str) -> np.ndarray:
            values = parse_ratings(table, header.index(name), role=name)
            table.refuse(np.isnan(values), header.index(name), "is not a number")
            return values

        folds = numbers("fold") if "fold" in header else np.zeros(len(table.cells))
        return cls(table, roles.find(table) | {name: header.index(name)}, numbers(name), folds)

    def of_fold(self, number: int) -> Self:
        own = self.folds == number
        if not own.any():
            raise PeerageError(
                f"{self.table.origin} has no rows for fold {number}; with several folds, it "
                "needs a column `fold` that counts from 0"
            )
        table = self.table.without_rows(~own, "rows of other folds")
        return type(self)(table, self.columns, self.values[own], self.folds[own])

    def located(self, role: str, index: IdIndex) -> np.ndarray:
        codes, ids = parse_ids(self.table, self.columns[role])
        return index.find(ids)[codes]

    def refuse(self, bad: np.ndarray, role: str, problem: str) -> None:
        self.table.refuse(bad, self.columns[role], problem)


class ExternalResults:
    def __init__(self, given: External, runtime: Runtime) -> None:
        if given.predictions is None and given.lists is None:
            raise PeerageError("method=external needs method.predictions=FILE or method.lists=FILE")
        self.label, self.runtime = given.label, runtime.model_copy(update={"device": "cpu"})
        self.predictions, self.lists = (
            None if source is None else _Rows.read(source, names, origin)
            for source, names, origin in (
                (given.predictions, PREDICTION_NAMES, "the predictions"),
                (given.lists, LIST_NAMES, "the lists"),
            )
        )
        self._given = [rows for rows in (self.predictions, self.lists) if rows is not None]

    @property
    def inputs(self) -> list[str]:
        return [key for rows in self._given for key in rows.table.inputs]

    def digest(self) -> str:
        hashes = (pd.util.hash_pandas_object(rows.table.cells).sum() for rows in self._given)
        return " ".join(map(str, hashes))

    def require_no_more_folds(self, count: int) -> None:
        for rows in self._given:
            if len(others := np.setdiff1d(rows.folds, np.arange(count))):
                raise PeerageError(
                    f"{rows.table.origin} has fold {others[0]:g}, and the split has {count}, "
                    f"counted from 0. {SAME_SPLIT}"
                )

    def answers(self, fold: int, train: Ratings, test: Ratings) -> Answers:
        """In the order of the test ratings, and clipped to the scale as every method's are."""
        assert self.predictions is not None
        if train.is_implicit or test.is_implicit:
            raise PeerageError("these events have no ratings to predict; give lists instead")
        rows = self.predictions.of_fold(fold)
        users, items = rows.located("user", test.user_index), rows.located("item", test.item_index)
        cells = pd.Index((test.users * test.n_items + test.items).numpy())
        places = cells.get_indexer(
            np.where((users < 0) | (items < 0), -1, users * test.n_items + items)
        )
        rows.refuse(places < 0, "item", f"is no test item of its user in fold {fold}. {SAME_SPLIT}")
        rows.refuse(pd.Index(places).duplicated(), "item", "comes twice for its user")
        if len(missing := np.setdiff1d(np.arange(len(test)), places)):
            user, item = test.to_frame().iloc[missing[:1]][["user", "item"]].to_numpy()[0]
            raise PeerageError(
                f"{rows.table.origin} lacks {len(missing):,} of the {len(test):,} test pairs of "
                f"fold {fold}, such as user {user}, item {item}"
            )
        values = torch.from_numpy(rows.values[places.argsort()]).clamp(*train.scale)
        return Answers(values, torch.zeros_like(test.users), None)

    def ranked(self, fold: int, task: RankingTask, length: int) -> tuple[Tensor, Tensor]:
        """The task's users' items, and any scores. Ties keep their order. (B, length) each."""
        assert self.lists is not None
        rows, train, test = self.lists.of_fold(fold), task.train, task.test
        trained, tested = (rows.located("user", part.user_index) for part in (train, test))
        own, other = (rows.located("item", part.item_index) for part in (train, test))
        rows.refuse((trained < 0) & (tested < 0), "user", f"is no user of this data. {SAME_SPLIT}")
        rows.refuse((own < 0) & (other < 0), "item", f"is no item of this data. {SAME_SPLIT}")
        if not train.repeats:
            had = train.histories.pairs
            seen = np.isin(trained * train.n_items + own, had.rows * train.n_items + had.columns)
            problem = f"is a training item of its user in fold {fold}, so it may not be listed"
            rows.refuse(seen & (trained >= 0) & (own >= 0), "item", problem)
        by_score = "score" in rows.columns
        frame = pd.DataFrame(
            {
                "row": pd.Index(task.rows.numpy()).get_indexer(tested),
                "item": np.where(own >= 0, own, train.n_items + other),
                "order": -rows.values if by_score else rows.values,
            }
        )
        twice = frame.duplicated(["row", "item"]) & (frame["row"] >= 0)
        rows.refuse(twice.to_numpy(), "item", "comes twice in its user's list")
        frame = frame[frame["row"] >= 0].sort_values(["row", "order"], kind="stable")
        frame = frame.assign(place=frame.groupby("row").cumcount()).query(f"place < {length}")
        items, scores = (
            np.full((len(task.rows), length), -1),
            np.full((len(task.rows), length), np.nan, "f4"),
        )
        items[frame["row"], frame["place"]] = frame["item"]
        scores[frame["row"], frame["place"]] = -frame["order"] if by_score else np.nan
        _require_lists(torch.from_numpy(items) >= 0, task, f"{rows.table.origin}, fold {fold},")
        return torch.from_numpy(items), torch.from_numpy(scores)


def _require_lists(filled: Tensor, task: RankingTask, origin: str) -> None:
    """Most tools have no list for a new user, so that one only scores 0. (B, L) bool."""
    lacking = ~filled[:, 0]
    if len(known := task.rows[lacking & task.is_known]):
        raise PeerageError(
            f"{origin} has no list for {len(known):,} test user(s) who have training events, "
            f"such as {task.test.user_ids[int(known[0])]}"
        )
    if lacking.any():
        log.warning("%s has no list for %s new user(s), who score 0", origin, int(lacking.sum()))
    if not filled[:, -1].any():
        log.warning("%s has no list as long as the cut-off, %s", origin, filled.size(1))
