"""`bert_more` (Jeung et al., 2025): a BERT reads a sentence about the pair, and rates it."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.settings import Probability
from peerage.data.ratings import Ratings
from peerage.methods.base import Diagnostics, Grid, Predictor
from peerage.methods.bert.networks import SentenceRegressor, TextFactors, by_length, in_item_runs
from peerage.methods.bert.sentences import (
    MeanRatings,
    Sentences,
    Wording,
    attribute_lines,
    means_out_of_fold,
)
from peerage.methods.mf import FactorPredictor
from peerage.methods.trained import NetworkPredictor, NetworkState, Trained
from peerage.text import CLASSIFIER, EMBEDDER
from peerage.text.encoder import MAX_TOKENS, Encoder
from peerage.text.items import (
    descriptions,
    item_sentiment,
    note_undescribed,
    read_descriptions,
)
from peerage.training.network import Network, TrainingConfig, initialized, restored, seeded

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


class TextState(TypedDict, total=False):
    sentiment: Tensor  # (I,)
    sentiment_agreement: float | None
    encoder: dict[str, Any]  # All of it but the weights, which are the network's.


class BertMoreState(TextState, NetworkState):
    pass


class BertMore(Trained):
    """Settings left at None come from `preset`. `encoder="none"` switches the encoder off."""

    usual_grid: ClassVar[Grid] = {"use": [["sentiment", "metadata"], ["metadata"], ["sentiment"]]}

    preset: Literal["fast", "paper"] = "fast"
    use: tuple[Literal["sentiment", "metadata", "attributes"], ...] = ("sentiment", "metadata")
    encoder: str = FROM_PRESET
    numbers: Literal["beside", "sentence"] = FROM_PRESET
    wording: Wording = "short"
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
    def _has_an_encoder(self) -> Self:
        if self.encoder == "none" and self.numbers == "sentence":
            raise ValueError("numbers=sentence needs an encoder")
        if "attributes" in self.use and self.numbers != "sentence":
            raise ValueError("attributes go in the sentence, so they need numbers=sentence")
        return self

    @property
    def title(self) -> str:
        return f"BertMore, {self.preset} preset"

    def fit(self, train: Ratings, runtime: Runtime) -> BertMoreState:
        text, network = self._starting_network(train, runtime)
        return {**text, **self._train(network, train, runtime)}

    def _starting_network(self, train: Ratings, runtime: Runtime) -> tuple[TextState, Network]:
        text: TextState = {}
        if "metadata" in self.use:
            note_undescribed(descriptions(train))
        if "sentiment" in self.use:
            text["sentiment"], text["sentiment_agreement"] = item_sentiment(
                train, self.sentiment_model, self.reviews_per_item, runtime.device
            )
        encoder = None
        if self.encoder != "none" and (self.numbers == "sentence" or "metadata" in self.use):
            with seeded(runtime.seed):  # A checkpoint may lack some layers, which start at random.
                encoder = Encoder.fetch(self.encoder, "encoder", self.max_tokens)
            text["encoder"] = encoder.blueprint()
        network = initialized(lambda: self._network(train, text, encoder), runtime)
        if encoder is not None and isinstance(network, TextFactors):
            network.embeddings, network.center = (
                each.to(runtime.device) for each in read_descriptions(encoder, network.lines)
            )
        return text, network

    def predictor(self, train: Ratings, state: BertMoreState, runtime: Runtime) -> Predictor:
        def rebuilt() -> Network:
            blueprint = state.get("encoder")
            encoder = Encoder.rebuild(blueprint, self.max_tokens) if blueprint else None
            return self._network(train, state, encoder)

        network = restored(rebuilt, state["network"], runtime)
        if isinstance(network, TextFactors):
            return FactorPredictor.of(network)
        return NetworkPredictor(network, MeanRatings(train).inputs, self.batch_size)

    def diagnostics(self, state: BertMoreState) -> Diagnostics:  # type: ignore[override]
        agreement = state.get("sentiment_agreement")
        metrics = {} if agreement is None else {"sentiment_agreement": agreement}
        return Diagnostics(metrics=metrics, losses=state["training"])

    def _network(self, train: Ratings, text: TextState, encoder: Encoder | None) -> Network:
        sentences = Sentences(
            list(train.user_ids),
            list(train.item_ids),
            text["sentiment"].tolist() if "sentiment" in self.use else None,
            descriptions(train) if "metadata" in self.use else None,
            attribute_lines(train) if "attributes" in self.use else None,
            self.wording,
            train.scale,
        )
        if encoder is not None and self.numbers == "sentence":
            return SentenceRegressor(train, encoder, sentences, self.dropout)
        sizes = self.factors, self.regularization, self.encoder_rate
        return TextFactors(train, encoder, sentences, self.dropout, *sizes)

    def _inputs(self, known: Ratings, users: Tensor, items: Tensor) -> tuple[Tensor, ...]:
        if self.numbers == "beside":
            return users, items
        return MeanRatings(known).inputs(users, items)

    def _training_inputs(self, inner: Ratings, runtime: Runtime) -> tuple[Tensor, ...]:
        if self.numbers == "beside":
            return inner.users, inner.items
        return inner.users, inner.items, means_out_of_fold(inner, runtime.seed)

    def _training_config(self, examples: int, network: Network) -> TrainingConfig:
        if not isinstance(network, SentenceRegressor):
            config = super()._training_config(examples, network)
            return replace(config, order=in_item_runs) if self.encoder_rate else config
        steps, order = (
            (self.epochs, self.batch_size, self.learning_rate),
            partial(by_length, network, self.batch_size),
        )
        return TrainingConfig(*steps, ADAMW_DECAY, checks=SENTENCE_CHECKS, order=order)
