"""`learned`: whose ratings count is fitted by gradient descent, on top of latent factors."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from peerage.core.runtime import FLOAT, Runtime
from peerage.core.settings import Fraction
from peerage.data.ratings import Ratings
from peerage.learned import covariance
from peerage.learned.content import guess_rows, word_vectors
from peerage.learned.evidence import Evidence, Standardized
from peerage.learned.examples import out_of_fold
from peerage.learned.latent import Latent
from peerage.learned.network import Listener, listener_loss
from peerage.learned.predictor import LearnedPredictor
from peerage.methods.base import Method, State, state_under
from peerage.methods.bias import Bias, Biases
from peerage.methods.trained import built, identity, weights_of
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.vectors import principal_components
from peerage.text import CLASSIFIER
from peerage.training.network import Examples, Recipe

RATINGS_PER_FACTOR = 2.5
STEPS_PER_EPOCH, HELD_EVERY = 48, 7
TOO_FEW_RATINGS = 200
TEXT_DIMENSIONS = 64


class Learned(Method):
    """Latent factors, corrected by the votes of neighbours that a small network weighs.

    `use` lists side data, each used only where the ratings have it; `sentiment` and `encoder`
    download pretrained models. Predictions come with an interval that holds `coverage` of ratings.
    """

    use: tuple[Literal["time", "metadata", "sentiment"], ...] = ("time", "metadata")
    objective: Literal["squared", "absolute"] = "squared"
    coverage: Fraction = 0.9
    k: Annotated[int, Field(ge=1, le=200)] = 20
    neighbors: bool = True
    factors: NonNegativeInt = 32
    covariance: bool = True
    sweeps: PositiveInt = 8
    epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 0.02
    encoder: str | None = None
    sentiment_model: str = CLASSIFIER
    reviews_per_item: PositiveInt = 20

    def least_memory(self, train: Ratings) -> float:
        """Each user and item has a covariance over its factors, and the next one beside it."""
        covariances = 2 * FLOAT * (1 + self._factors(train)) ** 2 * (train.n_users + train.n_items)
        return max(super().least_memory(train), covariances)

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        content, factors = self._content(train, runtime), self._factors(train)
        dense = self.covariance and covariance.suits(SparseRows.by_user(train))

        def gather(known: Ratings) -> Evidence:
            standard = Standardized.of(known, Biases(**Bias().fit(known, runtime)))
            latent = standard.latent(content, factors, self.sweeps)
            gaussian = covariance.fit_gaussian(standard.matrix) if dense else None
            return self._evidence(standard, latent, gaussian, runtime)

        # The examples come first, so that only one set of evidence is in memory at a time.
        examples = out_of_fold(train, gather, runtime) if len(train) >= TOO_FEW_RATINGS else None
        evidence = gather(train)
        known = evidence.known
        network = built(lambda: Listener(evidence.panels, known.spread.item()), runtime)
        margin = _quantile((train.values - known.biases.mean).abs(), self.coverage)
        state: State = {
            "trust": 0.0,
            "margin_ratio": margin / network.first_size,
            "fallback_margin": margin,
        }
        if examples is not None:
            state |= self._train(network, train, *examples, runtime)
        parts = {"bias": vars(known.biases), "latent": evidence.latent._asdict()}
        state |= {f"{kind}.{n}": t for kind, part in parts.items() for n, t in part.items()}
        state |= {"spread": known.spread, "gaussian": evidence.gaussian}
        return state | weights_of(network) | self._cold(evidence, content)

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> LearnedPredictor:
        known = Standardized(train, Biases(**state_under(state, "bias.")), state["spread"])
        evidence = self._evidence(
            known, Latent(**state_under(state, "latent.")), state["gaussian"], runtime
        )
        network = built(lambda: Listener(evidence.panels, known.spread.item()), runtime, state)
        names = [
            "trust",
            "margin_ratio",
            "cold_rows",
            "cold_items",
            "cold_margin",
            "fallback_margin",
        ]
        return LearnedPredictor(evidence, network, *(state[name] for name in names))

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        biases = Biases(**Bias().fold_in(train, state_under(state, "bias."), users, runtime))
        new = Standardized(train, biases, state["spread"]).matrix.take(users)
        latent = Latent(**state_under(state, "latent.")).with_users(new)
        return (
            state
            | {"bias.user": biases.user}
            | {f"latent.{n}": t for n, t in latent._asdict().items()}
        )

    def _factors(self, train: Ratings) -> int:
        # Rows need several ratings for each factor, or the factors only cost time.
        room = len(train) / (train.n_users + train.n_items) / RATINGS_PER_FACTOR
        return min(self.factors, max(2, int(room)))

    def _evidence(
        self, known: Standardized, latent: Latent, gaussian: Tensor | None, runtime: Runtime
    ) -> Evidence:
        k = self.k if self.neighbors else 0
        return Evidence(known, latent, gaussian, k, runtime, timed="time" in self.use)

    def _content(self, train: Ratings, runtime: Runtime) -> Tensor:
        """What is known of the items, apart from their ratings. -> (I, C)."""
        parts = [train.values.new_zeros(train.n_items, 0)]
        if "metadata" in self.use and train.item_table is not None:
            parts.append(word_vectors(train.item_table, runtime.device))
        if self.encoder:
            from peerage.text.items import metadata_embeddings

            embeddings = metadata_embeddings(train, self.encoder, runtime.device)
            parts.append(principal_components(embeddings, TEXT_DIMENSIONS) / TEXT_DIMENSIONS**0.5)
        if "sentiment" in self.use:
            from peerage.text.items import NEUTRAL_SENTIMENT, item_sentiment

            found = item_sentiment(
                train, self.sentiment_model, self.reviews_per_item, runtime.device
            )
            parts.append(4 * (found.scores[:, None] - NEUTRAL_SENTIMENT))
        return torch.cat(parts, dim=1)

    def _train(
        self, network: Listener, train: Ratings, examples: Examples, plain: Tensor, runtime: Runtime
    ) -> State:
        """Train on most examples. The rest say how far to trust the result, and set its margins."""
        from peerage.training.loop import train_network

        rows = torch.arange(len(plain), device=plain.device)
        taught, held = (
            examples.take(rows[(rows % HELD_EVERY == 0) == side]) for side in (False, True)
        )
        power, plain = 2 if self.objective == "squared" else 1, plain[::HELD_EVERY]
        batch_size = math.ceil(len(taught.targets) / STEPS_PER_EPOCH)
        loss = listener_loss(power, network.spread)
        recipe = Recipe(
            self.epochs, min(max(batch_size, 256), 1024), self.learning_rate, 0.01, loss=loss
        )
        history = train_network(network, taught, held, recipe, runtime, identity(self, train))
        with torch.no_grad():
            values, sizes = network(*held.inputs).T

        def errors(predictions: Tensor) -> Tensor:
            return (predictions.clamp(*train.scale) - held.targets).abs()

        def earned(rival: Tensor, own: Tensor) -> float:
            """0 up to one standard error of gain over the rival, and 1 from two."""
            gains = (errors(rival) ** power - errors(own) ** power).double()
            return (gains.sum() / gains.norm() - 1).nan_to_num().clamp(0, 1).item()

        network.share.fill_(earned(held.inputs[0], values))
        values = torch.lerp(held.inputs[0], values, network.share)
        trust = earned(plain, values)
        ratio = _quantile(errors(torch.lerp(plain, values, trust)) / sizes, self.coverage)
        return {"trust": trust, "margin_ratio": ratio, "training": history}

    def _cold(self, evidence: Evidence, content: Tensor) -> State:
        """Rows for unrated items, and a margin from treating each rated item as one."""
        train, latent = evidence.known.train, evidence.latent
        rows, described = guess_rows(content, latent.items, train.counts[1])
        guesses = evidence.known.rating(
            latent._replace(items=rows).predict(train.users, train.items)
        )
        margin = _quantile((guesses.clamp(*train.scale) - train.values).abs(), self.coverage)
        return {
            "cold_rows": rows,
            "cold_items": described & (train.counts[1] == 0),
            "cold_margin": margin,
        }


def _quantile(values: Tensor, share: float) -> float:
    """The conformal quantile: a new value is no larger with at least this chance."""
    return values.sort().values[min(math.ceil(share * (len(values) + 1)), len(values)) - 1].item()
