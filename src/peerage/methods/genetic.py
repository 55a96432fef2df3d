"""`wga` and `pga` (Lee, 2018): a genetic algorithm tunes w in S^w * J^(1 - w)."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.core.settings import Fraction, Probability
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods.base import Method, Prediction, State
from peerage.methods.knn import UserNeighbors
from peerage.neighbors.blend import Blend
from peerage.neighbors.similarity import SimilarityName
from peerage.optim.genetic import Evolved, GeneticAlgorithm

# With nothing to validate on, S and J count alike.
EVEN_WEIGHT = 0.5
# Few validation ratings make a jagged curve, and a fine grid costs them little.
FEW_RATINGS, FINE_GRID, COARSE_GRID = 4000, 33, 9
STANDARD_ERRORS = 3
SHRINKAGES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 0.0)


def read_curves(curves: Tensor, weights: Tensor) -> Tensor:
    """Interpolate curves that are known at even steps over [0, 1]. (N, W), (N, P) -> (N, P).

    >>> read_curves(torch.tensor([[4.0, 0.0, 2.0]]), torch.tensor([[0.25, 1.0]]))
    tensor([[2., 2.]])
    """
    places = weights * (curves.size(1) - 1)
    left = places.long().clamp_max_(curves.size(1) - 2)
    return torch.lerp(curves.gather(1, left), curves.gather(1, left + 1), places - left)


def best_shrinkage(errors: Tensor, everyone: Tensor) -> float:
    """The shrinkage under which w picked on one half of a user's ratings best suits the other.

    The first stands unless another is clearly better. Summed errors (U, 2, W), mean errors (W,).
    """
    picks = [(errors + amount * everyone).argmin(dim=2) for amount in SHRINKAGES]
    losses = errors.flip(1).gather(2, torch.stack(picks, dim=2)).sum(dim=1).double()  # (U, S)
    gains = losses[:, :1] - losses
    return SHRINKAGES[int((gains.sum(dim=0) - STANDARD_ERRORS * gains.norm(dim=0)).argmax())]


class WGA(Method):
    """One w for everyone. Fitness is the MAE on `validation`, a share of the training ratings.

    It is measured at `grid` values of w and interpolated; `grid=None` measures every genome.
    """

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
    stop_mae: NonNegativeFloat | None = None

    def least_memory(self, train: Ratings) -> float:
        points = self._points(int(self.validation * len(train)))
        return max(super().least_memory(train), self._bytes_per_user(points) * train.n_users)

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        return self.fit_each(train, [self.k], runtime)[0]

    def fit_each(self, train: Ratings, ks: Sequence[int], runtime: Runtime) -> list[State]:
        inner, held = hold_out(train, self.validation, runtime.seed)
        if len(held) == 0:
            even = train.values.new_tensor(EVEN_WEIGHT)
            return [{"shared_weight": even, "weights": even.repeat(train.n_users)} for _ in ks]
        points = self._points(len(held))
        grid = torch.linspace(0, 1, points, device=train.values.device)
        curves = Blend(inner, self.similarity, ks, runtime).error_curves(held, grid, train.scale)
        return [self._evolved(errors, held, runtime.generator()) for errors in curves]

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> UserNeighbors:
        return self._neighbors(train, {self.k: state}, runtime)

    def predict_each(
        self,
        train: Ratings,
        states: Mapping[int, State],
        users: Tensor,
        items: Tensor,
        runtime: Runtime,
    ) -> list[Prediction]:
        return self._neighbors(train, states, runtime).predict_each(users, items)

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        shared = state["shared_weight"].expand(len(users))
        return state | {"weights": torch.cat([state["weights"], shared])}

    def _points(self, held: int) -> int:
        automatic = FINE_GRID if held < FEW_RATINGS else COARSE_GRID
        return automatic if self.grid == "auto" else self.grid or 2**self.bits

    def _neighbors(
        self, train: Ratings, states: Mapping[int, State], runtime: Runtime
    ) -> UserNeighbors:
        mixes = torch.stack([state["weights"] for state in states.values()], dim=1)
        return UserNeighbors(
            Blend(train, self.similarity, list(states), runtime).neighborhood, mixes
        )

    def _evolved(self, errors: Tensor, held: Ratings, generator: torch.Generator) -> State:
        """From the summed errors on `held`. (U, 2, W)."""
        curve = (errors.sum(dim=(0, 1), dtype=torch.float64) / len(held)).float()
        shared = self._search(curve[None], generator)
        state = {
            "shared_weight": shared.best[0],
            "weights": shared.best.repeat(held.n_users),
            "validation_mae": curve,
            "history": shared.history,
        }
        return self._personalize(state, errors, held.counts[0], generator)

    def _bytes_per_user(self, points: int) -> int:
        return 2 * FLOAT * points

    def _personalize(
        self, state: State, errors: Tensor, counts: Tensor, generator: torch.Generator
    ) -> State:
        return state

    def _sharpness(self, generation: int) -> float:
        """c / T_n. The paper prints T_n = ln(1 + n), but its prose describes the inverse."""
        temperature = math.log(1 + generation)
        return self.pressure * (1 / temperature if self.annealing == "printed" else temperature)

    def _search(self, curves: Tensor, generator: torch.Generator) -> Evolved:
        """One population for each curve of MAE against w. (N, W)."""
        algorithm = GeneticAlgorithm(
            self.bits,
            self.population,
            self.generations,
            self.crossover,
            self.mutation,
            self._sharpness,
            -math.inf if self.stop_mae is None else self.stop_mae,
        )
        return algorithm.evolve(
            lambda weights, batch: read_curves(curves[batch], weights), len(curves), generator
        )


class PGA(WGA):
    """One w for each user. `shrinkage` adds that many ratings' worth of everyone's fitness.

    A user has few validation ratings, so the paper's unshrunk fitness (`shrinkage=0`) overfits.
    """

    shrinkage: NonNegativeFloat | Literal["auto"] = "auto"

    def _bytes_per_user(self, points: int) -> int:
        return 6 * FLOAT * points + 2 * FLOAT * self.population

    def _personalize(
        self, state: State, errors: Tensor, counts: Tensor, generator: torch.Generator
    ) -> State:
        """Summed errors (U, 2, W) over `counts` (U,) ratings. With none, the shared w stays."""
        tested, everyone = counts > 0, state["validation_mae"]
        shrinkage = best_shrinkage(errors, everyone) if self.shrinkage == "auto" else self.shrinkage
        curves = errors.sum(dim=1)[tested].add_(everyone, alpha=shrinkage)
        personal = self._search(curves.div_(counts[tested, None] + shrinkage), generator)
        weights = state["weights"].masked_scatter(tested, personal.best)
        return {**state, "weights": weights, "history": personal.history, "shrinkage": shrinkage}
