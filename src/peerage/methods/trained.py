"""The base of the methods that train a network by gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.settings import Fraction
from peerage.data.ratings import Ratings
from peerage.data.splits import hold_out
from peerage.methods.base import Method, Part, Prediction, Predictor, State, state_under
from peerage.methods.bias import offset_parts
from peerage.neighbors.rows import SparseRows
from peerage.training.factors import Factors
from peerage.training.network import Examples, Network, Recipe, seeded

WEIGHTS = "network."
USUAL_BATCH, MIN_STEPS_PER_EPOCH, MAX_STEPS_PER_EPOCH = 8192, 20, 400

Built = TypeVar("Built", bound=Network)
# From users and items, (P,) each, to the network's inputs.
Inputs = Callable[[Tensor, Tensor], tuple[Tensor, ...]]


@dataclass(frozen=True)
class NetworkPredictor:
    network: Network
    inputs: Inputs
    batch_size: int

    @torch.no_grad()
    def predict(self, users: Tensor, items: Tensor) -> Prediction:
        # In item order, a network that reads text meets each item's text few times.
        order = items.argsort(stable=True)
        parts = (part.split(self.batch_size) for part in self.inputs(users[order], items[order]))
        values = torch.cat([self.network(*batch) for batch in zip(*parts, strict=True)])
        values = torch.empty_like(values).index_copy_(0, order, values)
        return Prediction(values, torch.ones_like(users, dtype=torch.bool))


class FactorPredictor(NetworkPredictor):
    network: Factors

    @torch.no_grad()
    def explain(self, user: Tensor, item: Tensor) -> list[Part]:
        network = self.network
        own, other = network.users[user[0]] * network.spread, network.item_rows(item)[0]
        offsets = offset_parts(network.mean, own[0].item(), other[0].item() * network.spread)
        return [*offsets, Part("taste", (own[1:] @ other[1:]).item())]


def identity(method: Method, train: Ratings) -> str:
    """Equal only for trainings that may resume from each other's checkpoints."""
    return f"{method!r} {train.digest()} {train.side_digest()}"


def weights_of(network: Network) -> State:
    return {WEIGHTS + name: tensor.detach() for name, tensor in network.state_dict().items()}


def built(make: Callable[[], Built], runtime: Runtime, state: State | None = None) -> Built:
    """A network with the same starting weights on any device, or with those of `state`."""
    with seeded(runtime.seed), torch.device("cpu"):
        network = make()
    if state is not None:
        network.load_state_dict(state_under(state, WEIGHTS), assign=True)
    return network.to(runtime.device).eval()


class Trained(Method):
    """The weights that are best on `validation`, a share of the training ratings, are kept."""

    validation: Fraction = 0.05
    epochs: PositiveInt = 10
    batch_size: PositiveInt | Literal["auto"] = "auto"
    learning_rate: PositiveFloat = 0.02

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        from peerage.training.loop import train_network

        inner, held = hold_out(train, self.validation, runtime.seed)
        held = held if len(held) else inner
        state = self._prepare(train, runtime)
        network = built(lambda: self._starting_network(train, state), runtime)
        history = train_network(
            network,
            Examples(self._training_inputs(inner, runtime), inner.values),
            Examples(self._inputs(inner, held.users, held.items), held.values),
            replace(self._recipe(len(inner)), loss_unit=train.values.double().var().item() or 1.0),
            runtime,
            identity(self, train),
        )
        return state | weights_of(network) | {"training": history}

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> Predictor:
        network = built(lambda: self._network(train, state), runtime, state)
        kind = FactorPredictor if isinstance(network, Factors) else NetworkPredictor
        return kind(network, lambda *pairs: self._inputs(train, *pairs), self._batch_size(0))

    def fold_in(
        self, train: Ratings, state: State, users: Tensor, runtime: Runtime
    ) -> State | None:
        """A factor model solves for each new user's row, with the items' rows fixed."""
        name = WEIGHTS + "users"
        if name not in state:
            return None
        table = torch.nn.functional.pad(state[name], (0, 0, 0, len(users)))
        network = built(lambda: self._network(train, state), runtime, state | {name: table})
        if not isinstance(network, Factors):
            return None
        by_user = SparseRows.by_user(train)
        for user in users.split(1):
            own = by_user.take(user)
            table[user] = network.solve_user(own.columns, own.values)
        return state | {name: table}

    def _prepare(self, train: Ratings, runtime: Runtime) -> State:
        """What the network needs beyond the ratings, such as sentiment."""
        return {}

    def _network(self, train: Ratings, state: State) -> Network:
        """Built with no download, to be given saved weights."""
        raise NotImplementedError

    def _starting_network(self, train: Ratings, state: State) -> Network:
        return self._network(train, state)

    def _inputs(self, known: Ratings, users: Tensor, items: Tensor) -> tuple[Tensor, ...]:
        return users, items

    def _training_inputs(self, inner: Ratings, runtime: Runtime) -> tuple[Tensor, ...]:
        return self._inputs(inner, inner.users, inner.items)

    def _recipe(self, examples: int) -> Recipe:
        """Small data gets smaller batches, so that it still gets enough steps."""
        batch_size = min(self._batch_size(examples), examples // MIN_STEPS_PER_EPOCH + 1)
        return Recipe(self.epochs, batch_size, self.learning_rate)

    def _batch_size(self, examples: int) -> int:
        """A step updates every user's row, so ever more steps would cost ratings x users."""
        automatic = max(USUAL_BATCH, examples // MAX_STEPS_PER_EPOCH)
        return automatic if self.batch_size == "auto" else self.batch_size
