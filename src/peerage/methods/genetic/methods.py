"""`wga` and `pga`: a genetic algorithm tunes w in S^w J^(1 - w), for all users or for each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, Literal, NotRequired, Self, TypedDict

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.core.settings import Fraction, Probability
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.data.updates import Change
from peerage.methods.base import Chart, Diagnostics, Grid, Method, Prediction
from peerage.methods.genetic.algorithm import Evolved, GeneticAlgorithm, temperature
from peerage.methods.genetic.fitness import best_shrinkage, error_curves, fitness
from peerage.methods.genetic.similarity import weighted_neighborhood, weighted_scores
from peerage.methods.knn import USUAL_K, UserNeighbors
from peerage.methods.shared_k import predict_for_each_k
from peerage.neighbors.similarity import SimilarityName

# The paper's thresholds for stopping early, by named set.
STOP_MAE = {"ml100k": 0.65, "ml1m": 0.65, "jester": 2.5}
# With nothing to validate on, S and J count alike.
EVEN_WEIGHT = 0.5
# Few validation ratings make a jagged curve, and a fine grid costs them little.
FEW_RATINGS, FINE_GRID, COARSE_GRID = 4000, 33, 9
WEIGHT_BINS = 20


class GeneticState(TypedDict):
    shared_weight: Tensor  # (), the w of WGA
    weights: Tensor  # (U,), each user's w
    # These need some validation ratings.
    validation_mae: NotRequired[Tensor]  # (W,), against w
    history: NotRequired[Tensor]  # The best fitness in each generation.
    shrinkage: NotRequired[float]


@dataclass(frozen=True)
class WeightedNeighbors(UserNeighbors):
    state: GeneticState

    def for_queries(self, queries: Queries) -> Self:
        """A known user keeps their own w, and anyone else gets the shared one."""
        own, shared = self.state["weights"][queries.users], self.state["shared_weight"]
        scoring = partial(weighted_scores, torch.where(queries.users >= 0, own, shared)[:, None])
        neighborhood = self.neighborhood.for_rows(queries.history, queries.users)
        return replace(self, neighborhood=replace(neighborhood, scoring=scoring))


class WGA(Method):
    """One w for everyone. Fitness is the MAE on `validation`, a share of the training ratings.

    It is measured at `grid` values of w and interpolated; `grid=None` measures every genome.
    `stop_mae="auto"` is the paper's threshold on the paper's data sets, and none on others.
    """

    usual_grid: ClassVar[Grid] = {"k": USUAL_K}

    k: PositiveInt = 30
    similarity: SimilarityName = "pearson"
    validation: Fraction = 0.1
    grid: Annotated[int, Field(ge=2)] | Literal["auto"] | None = "auto"
    bits: Annotated[int, Field(ge=2, le=16)] = 12
    population: Annotated[int, Field(ge=2)] = 72
    generations: NonNegativeInt = 20
    crossover: Probability = 0.45
    mutation: Probability = 0.1
    pressure: PositiveFloat = 1.0
    annealing: Literal["printed", "sharpening"] = "printed"
    stop_mae: NonNegativeFloat | Literal["auto"] | None = "auto"

    def least_memory(self, train: Ratings) -> float:
        points = self._points(int(self.validation * len(train)))
        return max(super().least_memory(train), self._bytes_per_user(points) * train.n_users)

    def fit(self, train: Ratings, runtime: Runtime) -> GeneticState:
        return self.fit_each(train, [self.k], runtime)[0]

    def predictor(self, train: Ratings, state: GeneticState, runtime: Runtime) -> WeightedNeighbors:
        w = state["weights"][:, None]
        return WeightedNeighbors(
            weighted_neighborhood(train, self.similarity, w, [self.k], runtime), state
        )

    def update(self, state: GeneticState, change: Change, runtime: Runtime) -> GeneticState:
        """Everyone keeps their w, and a new user gets the shared one."""
        return {**state, "weights": change.by_user(state["weights"], state["shared_weight"])}

    def diagnostics(self, state: GeneticState) -> Diagnostics:
        if "history" not in state:
            return Diagnostics()
        changes, axis = state["history"] - state["history"][0], "change in the best fitness (MAE)"
        return Diagnostics(
            [Chart("curve", "The genetic search", "generation", axis, changes.tolist())]
        )

    def fit_each(self, train: Ratings, ks: Sequence[int], runtime: Runtime) -> list[GeneticState]:
        inner, validation = hold_out(train, self.validation, runtime.seed)
        if len(validation) == 0:
            even = train.values.new_tensor(EVEN_WEIGHT)
            return [{"shared_weight": even, "weights": even.repeat(train.n_users)} for _ in ks]
        points = self._points(len(validation))
        curves = error_curves(inner, validation, train.scale, self.similarity, ks, points, runtime)
        return [self._evolve(errors, validation, runtime.generator()) for errors in curves]

    def predict_each(
        self,
        train: Ratings,
        states: Mapping[int, GeneticState],
        users: Tensor,
        items: Tensor,
        runtime: Runtime,
    ) -> list[Prediction]:
        w = torch.stack([state["weights"] for state in states.values()], dim=1)
        neighborhood = weighted_neighborhood(train, self.similarity, w, list(states), runtime)
        return predict_for_each_k(neighborhood, list(states), users, items)

    def _points(self, validation_ratings: int) -> int:
        automatic = FINE_GRID if validation_ratings < FEW_RATINGS else COARSE_GRID
        return automatic if self.grid == "auto" else self.grid or 2**self.bits

    def _bytes_per_user(self, points: int) -> int:
        return 2 * FLOAT * points

    def _evolve(
        self, errors: Tensor, validation: Ratings, generator: torch.Generator
    ) -> GeneticState:
        """From the summed errors on `validation`. (U, 2, W)."""
        curve = (errors.sum(dim=(0, 1), dtype=torch.float64) / len(validation)).float()
        shared = self._search(curve[None], validation.name, generator)
        return {
            "shared_weight": shared.best[0],
            "weights": shared.best.repeat(validation.n_users),
            "validation_mae": curve,
            "history": shared.history,
        }

    def _sharpness(self, generation: int) -> float:
        """c / T_n. The paper prints a T_n that rises, but its prose describes the inverse."""
        return self.pressure * temperature(generation) ** (-1 if self.annealing == "printed" else 1)

    def _search(self, curves: Tensor, dataset: str | None, generator: torch.Generator) -> Evolved:
        """One population for each curve of MAE against w. (N, W)."""
        stop_mae = STOP_MAE.get(dataset or "") if self.stop_mae == "auto" else self.stop_mae
        algorithm = GeneticAlgorithm(
            self.bits,
            self.population,
            self.generations,
            self.crossover,
            self.mutation,
            self._sharpness,
            -math.inf if stop_mae is None else stop_mae,
        )
        return algorithm.evolve(lambda w, batch: fitness(curves[batch], w), len(curves), generator)


class PGA(WGA):
    """One w for each user. `shrinkage` adds that many ratings' worth of everyone's fitness.

    A user has few validation ratings, so the paper's unshrunk fitness (`shrinkage=0`) overfits.
    """

    shrinkage: NonNegativeFloat | Literal["auto"] = "auto"

    def diagnostics(self, state: GeneticState) -> Diagnostics:
        counts = state["weights"].cpu().histc(WEIGHT_BINS, 0, 1).tolist()
        axes = "w (0: Jaccard alone, 1: similarity alone)", "share of users"
        weights = Chart("histogram", "The personal weights", *axes, counts)
        return Diagnostics([*super().diagnostics(state).charts, weights])

    def audit(self, train: Ratings, test: Ratings, runtime: Runtime) -> float:
        return self.audit_each(train, test, [self.k], runtime)[0]

    def audit_each(
        self, train: Ratings, test: Ratings, ks: Sequence[int], runtime: Runtime
    ) -> list[float]:
        """Each user gets the w that suits their test ratings. Only this gives the paper's gain."""
        curves = error_curves(train, test, train.scale, self.similarity, ks, COARSE_GRID, runtime)
        return curves.sum(dim=2).amin(dim=2).sum(dim=1).tolist()

    def _bytes_per_user(self, points: int) -> int:
        return 6 * FLOAT * points + 2 * FLOAT * self.population

    def _evolve(
        self, errors: Tensor, validation: Ratings, generator: torch.Generator
    ) -> GeneticState:
        """A user with no validation rating keeps the shared w."""
        state, counts = super()._evolve(errors, validation, generator), validation.counts[0]
        tested, everyone = counts > 0, state["validation_mae"]
        shrinkage = best_shrinkage(errors, everyone) if self.shrinkage == "auto" else self.shrinkage
        curves = errors.sum(dim=1)[tested].add_(everyone, alpha=shrinkage)
        curves.div_(counts[tested, None] + shrinkage)
        personal = self._search(curves, validation.name, generator)
        weights = state["weights"].masked_scatter(tested, personal.best)
        return {**state, "weights": weights, "history": personal.history, "shrinkage": shrinkage}
