"""`knn`: the k most similar users who rated the item, or items that the user rated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Part, Prediction, Predictor, State, vote_parts
from peerage.neighbors.comparison import Comparison
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, profiles_for
from peerage.neighbors.sums import Sums


@dataclass(frozen=True)
class UserNeighbors:
    neighborhood: Neighborhood
    mixes: Tensor | None = None  # (U, K), each user's w under each k

    def predict_each(self, users: Tensor, items: Tensor) -> list[Prediction]:
        return Prediction.each(*self.neighborhood.predict(users, items, self.mixes))

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return self.predict_each(users, items)[0]

    def neighborhoods(self, users: Tensor) -> Tensor:
        return self.neighborhood.nearest(users, self.mixes)

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        votes = vote_parts("neighbor", "user", *self.neighborhood.voters(user, item, self.mixes))
        return [Part("user's mean", self.neighborhood.means[user].item()), *votes]


@dataclass(frozen=True)
class ItemNeighbors:
    neighborhood: Neighborhood

    def predict_each(self, users: Tensor, items: Tensor) -> list[Prediction]:
        return Prediction.each(*self.neighborhood.predict(items, users))

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return self.predict_each(users, items)[0]

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        votes = vote_parts("similar item", "item", *self.neighborhood.voters(item, user))
        return [Part("item's mean", self.neighborhood.means[item].item()), *votes]


class KNN(Method):
    """Mean-centred nearest neighbours. `jaccard` multiplies the similarity by J ("*J")."""

    k: PositiveInt = 30
    similarity: SimilarityName = "pearson"
    jaccard: bool = False
    item_based: bool = False

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> Predictor:
        return self._neighbors(train, [self.k], runtime)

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
        return self._neighbors(train, list(states), runtime).predict_each(users, items)

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        return state

    def _neighbors(
        self, train: Ratings, ks: Sequence[int], runtime: Runtime
    ) -> UserNeighbors | ItemNeighbors:
        matrix = SparseRows.by_user(train)
        matrix = matrix.transposed() if self.item_based else matrix
        comparison = Comparison(profiles_for(self.similarity, matrix, train.scale), self._measure)
        neighborhood = Neighborhood(matrix, comparison, ks, runtime)
        return ItemNeighbors(neighborhood) if self.item_based else UserNeighbors(neighborhood)

    def _measure(self, sums: Sums) -> list[Tensor]:
        similarity = SIMILARITIES[self.similarity](sums)
        return [similarity.mul_(jaccard(sums)) if self.jaccard else similarity]
