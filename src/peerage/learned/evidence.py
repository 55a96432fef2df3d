"""All that one set of ratings says about a pair, as the network's inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.learned import covariance
from peerage.learned.latent import Latent, fit_latent
from peerage.learned.panels import Ballots, Moments, Neighbors, Panel
from peerage.methods.bias import Biases
from peerage.neighbors.rows import SparseRows, sum_runs

SUMMARY_FEATURES = 19
MOMENTS = 24
PRIOR_RATINGS = 3


@dataclass(frozen=True, eq=False)
class Standardized:
    """Ratings in units of their own deviation from the mean, and what `bias` leaves of them."""

    train: Ratings
    biases: Biases
    spread: Tensor  # ()

    @classmethod
    def of(cls, train: Ratings, biases: Biases) -> "Standardized":
        spread = train.values.double().std(correction=0).float()
        return cls(train, biases, torch.where(spread > 0, spread, 1))

    @cached_property
    def matrix(self) -> SparseRows:
        return SparseRows.by_user(self.train).with_values(self.standard(self.train.values))

    @cached_property
    def residuals(self) -> Tensor:
        train = self.train
        return (train.values - self.biases.predict(train.users, train.items).values) / self.spread

    def standard(self, ratings: Tensor) -> Tensor:
        return (ratings - self.biases.mean) / self.spread

    def rating(self, standard: Tensor) -> Tensor:
        return self.biases.mean + self.spread * standard

    def latent(self, content: Tensor, factors: int, sweeps: int) -> Latent:
        offsets = self.biases.item / self.spread
        return fit_latent(self.matrix, self.residuals, offsets, content, factors, sweeps)


class Evidence:
    """`signals` (N + 1, 3) holds for each rating a 1, and its residuals from `bias` and from the
    latent factors. The last row is an empty seat's, and is 0.
    """

    def __init__(
        self,
        known: Standardized,
        latent: Latent,
        gaussian: Tensor | None,
        k: int,
        runtime: Runtime,
        *,
        timed: bool,
    ) -> None:
        self.known, self.latent, self.gaussian, self._runtime = known, latent, gaussian, runtime
        matrix, residuals, train = known.matrix, known.residuals, known.train
        rest = matrix.values - latent.predict(matrix.rows, matrix.columns)
        signals = torch.stack([torch.ones_like(rest), residuals, rest], dim=1)
        self.signals = torch.nn.functional.pad(signals, (0, 0, 0, 1))

        by_user = matrix.with_values(residuals)
        at_ends = [(train.values == end).float() for end in train.scale]
        self._users = _traits(by_user, known.biases.user / known.spread, *at_ends)
        self._items = _traits(by_user.transposed(), known.biases.item / known.spread)
        self.panels: dict[str, Panel] = {}
        if k:
            self.panels["users"] = Neighbors(by_user, self._users, k, runtime, of_items=False)
            self.panels["items"] = Neighbors(by_user, self._items, k, runtime, of_items=True)
        if timed and train.timestamps is not None:
            self.panels["moments"] = Moments(train.users, train.timestamps, MOMENTS)

    def poll(
        self,
        name: str,
        users: Tensor,
        items: Tensor,
        times: Tensor,
        count: Callable[[Ballots], Sequence[Tensor]],
    ) -> list[Tensor]:
        """What `count` makes of a panel's ballots, (C, ...) each, for all the pairs: (P, ...)."""

        def work(own: Tensor) -> list[Tensor]:
            wholes: list[Tensor] = []
            for ballots in self.panels[name].ballots(users[own], items[own], times[own]):
                parts = count(ballots)
                wholes = wholes or [part.new_empty(len(own), *part.shape[1:]) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[ballots.pairs] = part
            return wholes

        return self._runtime.shared_out(items if name == "items" else users, work)

    def signals_of(self, entries: Tensor) -> Tensor:
        """(B, K) -> (B, K, 3)."""
        places = entries.flatten().remainder(len(self.signals))
        return self.signals.index_select(0, places).view(*entries.shape, -1)

    def summary(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The rating that the network corrects (P,), and what it knows of the pair (P, S)."""
        known = self.known
        latent = self.latent.predict(users, items)[:, None]
        plain = known.standard(known.biases.predict(users, items).values)[:, None]
        start, dense = latent, latent.new_zeros(len(users), 2)
        if self.gaussian is not None:
            dense = covariance.expected(self.gaussian, known.matrix, users, items)
            start = (latent + dense[:, :1]) / 2
            dense[:, :1] -= latent
        user, item, taste = self._users[users], self._items[items], start - plain
        doubts = self.latent.doubts(users, items).clamp_min(1e-6).log() / 2 + 1.5
        crossed = [taste * user[:, 2:3], item[:, 1:2] * user[:, 2:3], taste * item[:, 2:3]]
        columns = [start, 2 * taste, 3 * dense, doubts, user, item, *crossed]
        return known.rating(start.squeeze(1)), torch.cat(columns, dim=1)


def _traits(residuals: SparseRows, offsets: Tensor, *marks: Tensor) -> Tensor:
    """Each row's activity, offset, spread and skew, and its share of each mark. -> (R, 4 + M)."""
    values, counts = residuals.values, residuals.counts
    powers = torch.stack([values.square(), values**3, *marks], dim=1)
    squares, cubes, *shares = sum_runs(powers, counts).T
    weight = counts + PRIOR_RATINGS
    spread = ((squares + PRIOR_RATINGS * values.square().mean()) / weight).sqrt()
    columns = [counts.log1p() / 2 - 2, offsets, spread, (cubes / weight).tanh()]
    return torch.stack([*columns, *(3 * share / weight for share in shares)], dim=1)
