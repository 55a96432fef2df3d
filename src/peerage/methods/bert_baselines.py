"""`bert_cf`, `bert_mf` and `bert_hors`: the baselines of Jeung et al. (2025), on frozen text."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from peerage.core.runtime import Runtime
from peerage.core.settings import Probability
from peerage.data.ratings import Ratings
from peerage.methods.base import Method, State
from peerage.methods.knn import ItemNeighbors
from peerage.methods.mf import MF
from peerage.methods.trained import Trained
from peerage.neighbors.neighborhood import Neighborhood
from peerage.neighbors.rows import SparseRows
from peerage.neighbors.vectors import VectorComparison, principal_components
from peerage.text import EMBEDDER
from peerage.text.items import metadata_embeddings, review_embeddings
from peerage.training.factors import Factors, Scaled

EMBEDDING_SPREAD = 0.1
HEADS = 2


class BertCF(Method):
    """Item neighbours, by the cosine of the embeddings of their metadata."""

    k: PositiveInt = 30
    encoder: str = EMBEDDER

    def fit(self, train: Ratings, runtime: Runtime) -> State:
        return {"embeddings": metadata_embeddings(train, self.encoder, runtime.device)}

    def predictor(self, train: Ratings, state: State, runtime: Runtime) -> ItemNeighbors:
        matrix, comparison = SparseRows.by_user(train), VectorComparison(state["embeddings"])
        return ItemNeighbors(Neighborhood(matrix.transposed(), comparison, [self.k], runtime))

    def fold_in(self, train: Ratings, state: State, users: Tensor, runtime: Runtime) -> State:
        return state


class BertMF(MF):
    """`mf` whose item factors start from the principal components of the metadata's embeddings."""

    encoder: str = EMBEDDER

    def _prepare(self, train: Ratings, runtime: Runtime) -> State:
        embeddings = metadata_embeddings(train, self.encoder, runtime.device)
        return {"components": principal_components(embeddings, self.factors)}

    def _starting_network(self, train: Ratings, state: State) -> Factors:
        network = self._network(train, state)
        network.items.data[:, 1:] = EMBEDDING_SPREAD * state["components"].cpu()
        return network


class Attentive(Scaled):
    """A user's and an item's embedding attend to each other, then join the item's reviews."""

    reviews: Tensor

    def __init__(self, train: Ratings, reviews: Tensor, width: int, dropout: float) -> None:
        super().__init__(train)
        self.register_buffer("reviews", reviews, persistent=False)
        self.users, self.items = (
            nn.Parameter(0.1 * EMBEDDING_SPREAD * torch.randn(count, width))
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


class BertHoRS(Trained):
    """Self-attention over id embeddings, joined with the mean embedding of the item's reviews."""

    encoder: str = EMBEDDER
    reviews_per_item: PositiveInt = 20
    head_width: PositiveInt = 16
    dropout: Probability = 0.3
    epochs: PositiveInt = 6
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.003

    def _prepare(self, train: Ratings, runtime: Runtime) -> State:
        vectors = review_embeddings(train, self.encoder, self.reviews_per_item, runtime.device)
        return {"review_embeddings": vectors}

    def _network(self, train: Ratings, state: State) -> Attentive:
        return Attentive(train, state["review_embeddings"], HEADS * self.head_width, self.dropout)
