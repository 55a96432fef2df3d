"""The settings of `learned`, which its fit and its updates both read."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from peerage.core.settings import Fraction
from peerage.methods.base import Method
from peerage.methods.learned.ranking.signals import Signal
from peerage.text import CLASSIFIER


class LearnedSettings(Method):
    use: tuple[Literal["time", "metadata", "attributes", "sentiment"], ...] = (
        "time",
        "metadata",
        "attributes",
    )
    objective: Literal["squared", "absolute"] = "squared"
    coverage: Fraction = 0.9
    k: Annotated[int, Field(ge=1, le=200)] | Literal["auto"] = "auto"
    neighbors: bool = True
    pool: PositiveInt | None = 400_000
    factors: NonNegativeInt = 32
    covariance: bool = True
    sweeps: PositiveInt | Literal["auto"] = "auto"
    epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 0.02
    encoder: str | None = None
    sentiment_model: str = CLASSIFIER
    reviews_per_item: PositiveInt = 20
    cuts: PositiveInt = 8
    without_signals: tuple[Signal, ...] = ()
