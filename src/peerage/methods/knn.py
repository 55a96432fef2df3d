"""`knn`: the k most similar users who rated the item, or items that the user rated."""

from dataclasses import dataclass

from pydantic import PositiveInt
from torch import Tensor

from peerage.data.ratings import Ratings
from peerage.methods.base import Method, Part, Prediction, Predictor, State, vote_parts
from peerage.neighbors.blocks import Comparison
from peerage.neighbors.neighborhood import Neighborhood, Rankings, as_measured
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.similarity import SIMILARITIES, SimilarityName, jaccard, profiles_for
from peerage.neighbors.sums import Sums
from peerage.runtime import Runtime


@dataclass(frozen=True)
class UserNeighbors:
    neighborhood: Neighborhood
    ranking: Rankings = as_measured

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return Prediction.gather(users, self.neighborhood.predict(users, items, self.ranking))

    def neighborhoods(self, users: Tensor) -> Tensor:
        return self.neighborhood.nearest(users, self.ranking)

    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        votes = vote_parts("neighbor", "user", *self.neighborhood.voters(user, item, self.ranking))
        return [Part("user's mean", self.neighborhood.means[user].item()), *votes]


@dataclass(frozen=True)
class ItemNeighbors:
    neighborhood: Neighborhood

    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        return Prediction.gather(items, self.neighborhood.predict(items, users))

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
        matrix = SparseRows.by_user(train)
        matrix = matrix.transposed() if self.item_based else matrix
        comparison = Comparison(profiles_for(self.similarity, matrix, train.scale), self._measure)
        neighborhood = Neighborhood(matrix, comparison, self.k, runtime)
        return ItemNeighbors(neighborhood) if self.item_based else UserNeighbors(neighborhood)

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        return state

    def _measure(self, sums: Sums) -> list[Tensor]:
        similarity = SIMILARITIES[self.similarity](sums)
        return [similarity.mul_(jaccard(sums)) if self.jaccard else similarity]
