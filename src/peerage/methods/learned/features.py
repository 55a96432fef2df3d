"""All that one set of ratings says about a pair, as the network's inputs."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.methods.learned import covariance
from peerage.methods.learned.latent import Latent
from peerage.methods.learned.settings import LearnedSettings
from peerage.methods.learned.sources import (
    NeighborFeatures,
    NeighborSource,
    SimilarItems,
    SimilarUsers,
    TemporalNeighbors,
    UserSide,
)
from peerage.methods.learned.standardized import Standardized, row_statistics

SUMMARY_FEATURES = 19
TEMPORAL_NEIGHBORS = 24


class PairFeatures:
    """It is built from the training users, and `for_queries` puts other users in their place."""

    def __init__(
        self,
        settings: LearnedSettings,
        known: Standardized,
        scale: tuple[float, float],
        latent: Latent,
        gaussian: Tensor | None,
        k: int,
        runtime: Runtime,
    ) -> None:
        self.known, self.latent, self.gaussian = known, latent, gaussian
        self._scale, self._runtime = scale, runtime
        self._variance = known.residuals.values.square().mean()
        self._users = users = self._user_side()
        by_item = known.residuals.transposed()
        self._items = row_statistics(by_item, known.biases.item / known.std, self._variance)
        self.sources: list[NeighborSource] = []
        if settings.neighbors:
            self.sources += [
                SimilarUsers(users, k, settings.pool, runtime),
                SimilarItems(users, self._items, k, settings.pool, runtime),
            ]
        if "time" in settings.use and known.queries.times is not None:
            self.sources.append(TemporalNeighbors(users, TEMPORAL_NEIGHBORS))

    def for_queries(self, queries: Queries, attributes: Tensor | None) -> Self:
        other = copy(self)
        other.known = self.known.for_queries(queries)
        other.latent = self.latent.for_users(other.known.matrix, attributes)
        other._users = other._user_side()
        other.sources = [source.for_users(other._users) for source in self.sources]
        return other

    def _user_side(self) -> UserSide:
        known, matrix = self.known, self.known.matrix
        from_factors = matrix.values - self.latent.predict(matrix.rows, matrix.columns)
        signals = [torch.ones_like(from_factors), known.residuals.values, from_factors]
        at_ends = [(known.queries.history.values == end).float() for end in self._scale]
        offsets = known.biases.user / known.std
        return UserSide(
            known.queries,
            known.residuals,
            torch.nn.functional.pad(torch.stack(signals, dim=1), (0, 0, 0, 1)),
            row_statistics(known.residuals, offsets, self._variance, *at_ends),
        )

    def reduce_neighbors(
        self,
        source: NeighborSource,
        users: Tensor,
        items: Tensor,
        times: Tensor,
        reduce: Callable[[NeighborFeatures], Sequence[Tensor]],
    ) -> list[Tensor]:
        """Apply `reduce` to each chunk of neighbours, and join its results (C, ...) as (P, ...)."""

        def work(own: Tensor) -> list[Tensor]:
            wholes: list[Tensor] = []
            for neighbors in source.neighbors(users[own], items[own], times[own]):
                parts = reduce(neighbors)
                wholes = wholes or [part.new_empty(len(own), *part.shape[1:]) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[neighbors.pairs] = part
            return wholes

        return self._runtime.map_sharded(items if isinstance(source, SimilarItems) else users, work)

    def summary(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The rating that the network corrects (P,), and what it knows of the pair (P, S)."""
        known = self.known
        latent = self.latent.predict(users, items)[:, None]
        baseline = known.standard(known.biases.predict(users, items).values)[:, None]
        start, dense = latent, latent.new_zeros(len(users), 2)
        if self.gaussian is not None:
            dense = covariance.expected(self.gaussian, known.matrix, users, items)
            start = (latent + dense[:, :1]) / 2
            dense[:, :1] -= latent
        user, item, taste = self._users.statistics[users], self._items[items], start - baseline
        variances = self.latent.posterior_variances(users, items).clamp_min(1e-6).log() / 2 + 1.5
        crossed = [taste * user[:, 2:3], item[:, 1:2] * user[:, 2:3], taste * item[:, 2:3]]
        columns = [start, 2 * taste, 3 * dense, variances, user, item, *crossed]
        return known.rating(start.squeeze(1)), torch.cat(columns, dim=1)
