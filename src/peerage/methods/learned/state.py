"""What `learned` learns."""

from typing import Any, TypedDict

from torch import Tensor

from peerage.methods.bias import BiasState
from peerage.methods.learned.attributes import Coding
from peerage.training.network import Losses, Weights


class Calibration(TypedDict):
    network_weight: float  # How far the answer lies from `bias` toward the network's.
    mean_margin: float  # The intervals' mean half width, on a sample of the fitted pairs.
    training: Losses


class ColdState(TypedDict):
    cold_items: Tensor  # (I,) bool: unrated, but described
    cold_rows: Tensor  # (I, K), latent rows from content alone


class CalibratedNetwork(Calibration):
    network: Weights
    cold_margin: float
    fallback_margin: float


class LearnedState(CalibratedNetwork, ColdState):
    modelled_items: Tensor  # (M,), sorted. `bias` and `latent` have rows for these alone.
    bias: BiasState
    std: Tensor
    latent: dict[str, Any]  # The fields of `Latent`.
    gaussian: Tensor | None
    attributes: Coding | None
    k: int
    margin_ratio: float  # An interval's half width, over the network's expected error.
