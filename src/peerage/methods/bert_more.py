"""`bert_more` (Jeung et al., 2025): a BERT reads a sentence about the pair, and rates it."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.settings import Probability
from peerage.data.ratings import Ratings
from peerage.methods.base import State
from peerage.methods.trained import Trained
from peerage.text import CLASSIFIER, EMBEDDER
from peerage.text.encoder import MAX_TOKENS, Encoder
from peerage.text.items import (
    descriptions,
    item_sentiment,
    note_undescribed,
    read_descriptions,
)
from peerage.text.regressors import SentenceRegressor, TasteRegressor, in_item_runs
from peerage.text.sentences import Sentences, mean_ratings, means_out_of_fold
from peerage.training.network import Network, Recipe

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"numbers": "beside", "dropout": 0.1},
    "paper": {
        "encoder": "google-bert/bert-base-uncased",
        "numbers": "sentence",
        "dropout": 0.3,
        "learning_rate": 2e-5,
        "batch_size": 32,
        "epochs": 3,
    },
}
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
# What the preset leaves open follows from where the numbers go.
BY_NUMBERS: dict[str, dict[str, Any]] = {
    "beside": {"encoder": EMBEDDER, "learning_rate": 0.02, "batch_size": 8192, "epochs": 25},
    "sentence": {"encoder": SMALL_BERT, "learning_rate": 5e-4, "batch_size": 64, "epochs": 3},
}
FROM_PRESET: Any = None
ADAMW_DECAY = 0.01
SENTENCE_CHECKS = 4


class BertMore(Trained):
    """Settings left at None come from `preset`. `encoder="none"` switches the encoder off."""

    preset: Literal["fast", "paper"] = "fast"
    use: tuple[Literal["sentiment", "metadata"], ...] = ("sentiment", "metadata")
    encoder: str = FROM_PRESET
    numbers: Literal["beside", "sentence"] = FROM_PRESET
    dropout: Probability = FROM_PRESET
    epochs: PositiveInt = FROM_PRESET
    batch_size: PositiveInt = FROM_PRESET
    learning_rate: PositiveFloat = FROM_PRESET
    max_tokens: Annotated[int, Field(ge=32)] = MAX_TOKENS
    sentiment_model: str = CLASSIFIER
    reviews_per_item: PositiveInt = 20
    factors: PositiveInt = 31
    regularization: PositiveFloat = 1.3
    encoder_rate: NonNegativeFloat = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in given.items() if value is not None}
        values = PRESETS.get(str(given.get("preset")), PRESETS["fast"]) | given
        return BY_NUMBERS.get(str(values["numbers"]), {}) | values

    @model_validator(mode="after")
    def _has_a_reader(self) -> Self:
        if self.encoder == "none" and self.numbers == "sentence":
            raise ValueError("numbers=sentence needs an encoder")
        return self

    def _prepare(self, train: Ratings, runtime: Runtime) -> State:
        state: State = {}
        if "metadata" in self.use:
            note_undescribed(descriptions(train))
        if "sentiment" in self.use:
            state["sentiment"], state["sentiment_agreement"] = item_sentiment(
                train, self.sentiment_model, self.reviews_per_item, runtime.device
            )
        return state

    def _starting_network(self, train: Ratings, state: State) -> Network:
        if self.encoder == "none" or (self.numbers == "beside" and "metadata" not in self.use):
            return self._around(None, train, state)
        encoder = Encoder.fetch(self.encoder, "encoder", self.max_tokens)
        state["encoder"] = encoder.blueprint()
        network = self._around(encoder, train, state)
        if isinstance(network, TasteRegressor):
            encoder.to(train.values.device)
            network.readings, network.center = read_descriptions(encoder, network.lines)
        return network

    def _network(self, train: Ratings, state: State) -> Network:
        encoder = Encoder.rebuild(state["encoder"], self.max_tokens) if "encoder" in state else None
        return self._around(encoder, train, state)

    def _around(self, encoder: Encoder | None, train: Ratings, state: State) -> Network:
        sentences = Sentences(
            list(train.user_ids),
            list(train.item_ids),
            state["sentiment"].tolist() if "sentiment" in self.use else None,
            descriptions(train) if "metadata" in self.use else None,
        )
        if encoder is not None and self.numbers == "sentence":
            return SentenceRegressor(train, encoder, sentences, self.dropout)
        sizes = self.factors, self.regularization, self.encoder_rate
        return TasteRegressor(train, encoder, sentences, self.dropout, *sizes)

    def _inputs(self, known: Ratings, users: Tensor, items: Tensor) -> tuple[Tensor, ...]:
        if self.numbers == "beside":
            return users, items
        return users, items, mean_ratings(known, users, items)

    def _training_inputs(self, inner: Ratings, runtime: Runtime) -> tuple[Tensor, ...]:
        if self.numbers == "beside":
            return inner.users, inner.items
        return inner.users, inner.items, means_out_of_fold(inner, runtime.seed)

    def _recipe(self, examples: int) -> Recipe:
        if self.numbers == "beside":
            recipe = super()._recipe(examples)
            return replace(recipe, order=in_item_runs) if self.encoder_rate else recipe
        steps = self.epochs, self.batch_size, self.learning_rate
        return Recipe(*steps, ADAMW_DECAY, anneal=self.preset != "paper", checks=SENTENCE_CHECKS)
