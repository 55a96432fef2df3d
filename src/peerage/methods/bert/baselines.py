"""`bert_cf`, `bert_mf` and `bert_hors`: the baselines of Jeung et al. (2025), on frozen text."""

from functools import partial
from typing import ClassVar, TypedDict, cast

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from peerage.core.linalg import principal_components
from peerage.core.runtime import Runtime
from peerage.core.settings import Probability
from peerage.data.ratings import Ratings
from peerage.data.updates import Change
from peerage.methods.base import Grid, Method
from peerage.methods.bert.embeddings import EmbeddingComparison
from peerage.methods.knn import USUAL_K, ItemNeighbors
from peerage.methods.mf import MF
from peerage.methods.trained import NetworkPredictor, NetworkState, Trained
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.search import NeighborSearch
from peerage.text import EMBEDDER
from peerage.text.items import metadata_embeddings, review_embeddings
from peerage.training.factors import Scaled
from peerage.training.network import initialized, restored

EMBEDDING_STD = 0.1
HEADS = 2


class BertCFState(TypedDict):
    embeddings: Tensor  # (I, D)


class BertCF(Method):
    """Item neighbours, by the cosine of the embeddings of their metadata."""

    usual_grid: ClassVar[Grid] = {"k": USUAL_K}

    k: PositiveInt = 30
    encoder: str = EMBEDDER

    def fit(self, train: Ratings, runtime: Runtime) -> BertCFState:
        return {"embeddings": metadata_embeddings(train, self.encoder, runtime.device)}

    def predictor(self, train: Ratings, state: BertCFState, runtime: Runtime) -> ItemNeighbors:
        by_item, comparison = train.by_user.transposed(), EmbeddingComparison(state["embeddings"])
        search = NeighborSearch(by_item.centered().transposed(), self.k, runtime)
        return ItemNeighbors(Neighborhood(comparison, search, by_item.means, by_item.means))


class BertMF(MF):
    """`mf` whose item factors start from the principal components of the metadata's embeddings."""

    encoder: str = EMBEDDER

    def fit(self, train: Ratings, runtime: Runtime) -> NetworkState:
        embeddings = metadata_embeddings(train, self.encoder, runtime.device)
        network = initialized(lambda: self._network(train), runtime)
        network.items.data[:, 1:] = EMBEDDING_STD * principal_components(embeddings, self.factors)
        return self._train(network, train, runtime)

    def update(self, state: NetworkState, change: Change, runtime: Runtime) -> NetworkState:
        """Solving an item's row would lose what its text gave it."""
        return cast(NetworkState, Method.update(self, state, change, runtime))


class SelfAttentionRegressor(Scaled):
    """A user's and an item's embedding attend to each other, then join the item's reviews."""

    reviews: Tensor

    def __init__(self, train: Ratings, reviews: Tensor, width: int, dropout: float) -> None:
        super().__init__(train)
        self.register_buffer("reviews", reviews, persistent=False)
        self.users, self.items = (
            nn.Parameter(0.1 * EMBEDDING_STD * torch.randn(count, width))
            for count in (train.n_users, train.n_items)
        )
        self.attention = nn.MultiheadAttention(width, HEADS, batch_first=True)
        self.head = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(2 * width + reviews.size(1), 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 1),
        )

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        pair = self.users.index_select(0, users), self.items.index_select(0, items)
        tokens = torch.stack(pair, dim=1)  # (B, 2, width)
        tokens = tokens + self.attention(tokens, tokens, tokens, need_weights=False)[0]
        joined = torch.cat([tokens.flatten(1), self.reviews[items]], dim=1)
        return self.rating(self.head(joined).squeeze(-1))


class BertHoRSState(NetworkState):
    review_embeddings: Tensor  # (I, D)


class BertHoRS(Trained):
    """Self-attention over id embeddings, joined with the mean embedding of the item's reviews."""

    usual_grid: ClassVar[Grid] = {"learning_rate": [0.003, 0.01]}

    encoder: str = EMBEDDER
    reviews_per_item: PositiveInt = 20
    head_width: PositiveInt = 16
    dropout: Probability = 0.3
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.003

    def fit(self, train: Ratings, runtime: Runtime) -> BertHoRSState:
        reviews = review_embeddings(train, self.encoder, self.reviews_per_item, runtime.device)
        network = initialized(lambda: self._network(train, reviews), runtime)
        return {**self._train(network, train, runtime), "review_embeddings": reviews}

    def predictor(self, train: Ratings, state: BertHoRSState, runtime: Runtime) -> NetworkPredictor:
        make = partial(self._network, train, state["review_embeddings"])
        network = restored(make, state["network"], runtime)
        return NetworkPredictor(network, partial(self._inputs, train), self.batch_size)

    def _network(self, train: Ratings, reviews: Tensor) -> SelfAttentionRegressor:
        return SelfAttentionRegressor(train, reviews, HEADS * self.head_width, self.dropout)
