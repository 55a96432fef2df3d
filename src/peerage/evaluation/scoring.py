"""Score one fold's predictions and lists, whoever made them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.evaluation.details import errors_by_activity
from peerage.model.accuracy import of_known_users, rating_quality
from peerage.model.fitted import Answers
from peerage.model.frames import prediction_frame
from peerage.model.list_quality import RankingTask

Metrics = dict[str, float]


@dataclass
class FoldResult:
    metrics: Metrics = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # For reports.
    chosen: dict[str, Any] = field(default_factory=dict)  # By tuning.
    losses: pd.DataFrame | None = None
    predictions: pd.DataFrame | None = None
    lists: pd.DataFrame | None = None
    users: pd.DataFrame | None = None  # Each test user's own scores.

    def score_ratings(self, train: Ratings, test: Ratings, answers: Answers) -> None:
        """`answers` has one for each rating of `test`, in its order."""
        self.metrics = rating_quality(train, test, answers) | self.metrics
        errors = (answers.values.cpu() - test.values.cpu()).abs()
        self.details |= errors_by_activity(train, test, errors)
        pairs = test.to_frame()
        self.predictions = prediction_frame(pairs["user"], pairs["item"], answers)
        self.predictions.insert(2, "rating", pairs["rating"])
        rows = pd.DataFrame({"known": of_known_users(train, test).cpu(), "error": errors.double()})
        users = rows.assign(square=rows["error"] ** 2).groupby(test.users.cpu().numpy())
        own = users.agg(
            known=("known", "first"),
            ratings=("error", "size"),
            mae=("error", "mean"),
            mse=("square", "mean"),
        )
        self._add_users(test, own)

    def score_lists(
        self,
        task: RankingTask,
        items: Mapping[str, Tensor],
        scores: Tensor,
        cutoffs: Sequence[int],
    ) -> None:
        """`items` has the lists under "", and each baseline's under its prefix. (B, L) each."""
        known, columns = task.is_known, {}
        self.metrics["ranked_users"] = float(len(known))
        groups = {"": torch.ones_like(known)}
        if not known.all():
            self.metrics |= {"known_users": float(known.sum()), "new_users": float((~known).sum())}
            groups |= {
                kind: own for kind, own in (("known_", known), ("new_", ~known)) if own.any()
            }
        for prefix, listed in items.items():
            for cutoff in cutoffs:
                for name, values in task.per_user(listed, cutoff).items():
                    columns[f"{prefix}{name}_at_{cutoff}"] = values.cpu().numpy()
                    for kind, users in groups.items():
                        if not (mean := values[users].nanmean()).isnan():
                            self.metrics[f"{prefix}{kind}{name}_at_{cutoff}"] = mean.item()
                self.metrics[f"{prefix}coverage_at_{cutoff}"] = task.coverage(listed[:, :cutoff])
        rows = task.rows.cpu().numpy()
        self._add_users(task.test, pd.DataFrame({"known": known.cpu(), **columns}).set_axis(rows))
        found = items[""].cpu().numpy()
        at = owners, places = np.nonzero(found >= 0)
        labels = task.train.item_index.labels.append(task.test.item_index.labels)
        self.lists = pd.DataFrame(
            {
                "user": task.test.user_index.labels[rows[owners]],
                "rank": places + 1,
                "item": labels[found[at]],
                "score": scores.cpu().numpy()[at],
            }
        )

    def _add_users(self, test: Ratings, scores: pd.DataFrame) -> None:
        """`scores` is indexed by the test users' indices."""
        scores.insert(0, "user", test.user_index.labels[scores.index])
        if self.users is not None:
            both = pd.concat([self.users, scores])[["user", "known"]]
            ids = both[~both.index.duplicated()].sort_index()
            scores = ids.join(
                [each.drop(columns=["user", "known"]) for each in (self.users, scores)]
            )
        self.users = scores
