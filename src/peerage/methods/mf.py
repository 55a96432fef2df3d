"""`mf`: matrix factorisation with user and item offsets."""

from pydantic import PositiveFloat, PositiveInt

from peerage.data.ratings import Ratings
from peerage.methods.base import State
from peerage.methods.trained import Trained
from peerage.training.factors import Factors


class MF(Trained):
    """Mean + offsets + the product of a user's and an item's factors."""

    factors: PositiveInt = 31
    regularization: PositiveFloat = 1.0

    def _network(self, train: Ratings, state: State) -> Factors:
        return Factors(train, self.factors, self.regularization)
