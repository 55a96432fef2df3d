"""`knn`: the k most similar users who rated the item, or items that the user rated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from pydantic import PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method, Part, Prediction, Predictor, State, vote_parts
from peerage.methods.shared_k import predict_for_each_k
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.search import NeighborSearch
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, scaled_rows
from peerage.neighbors.sums import Sums

USUAL_K = [15, 30, 60]


@dataclass(frozen=True)
class UserNeighbors:
    neighborhood: Neighborhood

    def for_queries(self, queries: Queries) -> Self:
        return replace(
            self, neighborhood=self.neighborhood.for_rows(queries.history, queries.users)
        )

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return Prediction(*self.neighborhood.predict(users, items))

    def neighborhoods(self, users: Tensor) -> Tensor:
        return self.neighborhood.nearest(users)

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        votes = vote_parts("neighbor", "user", *self.neighborhood.votes(user, item))
        return [Part("user's mean", self.neighborhood.means[user].item()), *votes]


@dataclass(frozen=True)
class ItemNeighbors:
    neighborhood: Neighborhood

    def for_queries(self, queries: Queries) -> Self:
        return replace(self, neighborhood=self.neighborhood.for_columns(queries.history))

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return Prediction(*self.neighborhood.predict(items, users))

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        votes = vote_parts("similar item", "item", *self.neighborhood.votes(item, user))
        return [Part("item's mean", self.neighborhood.means[item].item()), *votes]


class KNN(Method):
    """Mean-centred nearest neighbours. `jaccard` multiplies the similarity by J ("*J")."""

    usual_grid: ClassVar[Grid] = {
        "k": USUAL_K,
        "jaccard": [False, True],
        "item_based": [False, True],
    }

    k: PositiveInt = 30
    similarity: SimilarityName = "pearson"
    jaccard: bool = False
    item_based: bool = False

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> Predictor:
        neighborhood = self._neighborhood(train, self.k, runtime)
        return ItemNeighbors(neighborhood) if self.item_based else UserNeighbors(neighborhood)

    def update(self, state: State, change: Change, runtime: Runtime) -> State:
        return state

    def fit_each(self, train: Ratings, ks: Sequence[int], runtime: Runtime) -> list[State]:
        return [{} for _ in ks]

    def predict_each(
        self,
        train: Ratings,
        states: Mapping[int, State],
        users: Tensor,
        items: Tensor,
        runtime: Runtime,
    ) -> list[Prediction]:
        neighborhood = self._neighborhood(train, max(states), runtime, in_order=True)
        pairs = (items, users) if self.item_based else (users, items)
        return predict_for_each_k(neighborhood, list(states), *pairs)

    def _neighborhood(
        self, train: Ratings, k: int, runtime: Runtime, *, in_order: bool = False
    ) -> Neighborhood:
        matrix = train.by_user.transposed() if self.item_based else train.by_user
        comparison = Comparison(scaled_rows(self.similarity, matrix, train.scale), self._measure)
        search = NeighborSearch(matrix.centered().transposed(), k, runtime, in_order=in_order)
        return Neighborhood(comparison, search, matrix.means, matrix.means)

    def _measure(self, sums: Sums) -> list[Tensor]:
        similarity = SIMILARITIES[self.similarity](sums)
        return [similarity.mul_(jaccard(sums)) if self.jaccard else similarity]
