"""BERT-More's two networks: the numbers reach it in the sentence, or beside the encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from peerage.data.ratings import Ratings
from peerage.methods.bert.sentences import Sentences
from peerage.text.encoder import Encoder, first_token, mean_token
from peerage.text.items import NEUTRAL_SENTIMENT
from peerage.training.factors import Factors, Scaled
from peerage.training.network import Examples

RUN_LENGTH = 32
# So many batches are sorted by length together. More would fill a batch with one item.
BATCHES_SORTED_TOGETHER = 16
EMBEDDING_PENALTY = 40.0


class SentenceRegressor(Scaled):
    """The paper's network: dropout and a linear head on the sentence's first token."""

    def __init__(
        self, train: Ratings, encoder: Encoder, sentences: Sentences, dropout: float
    ) -> None:
        super().__init__(train)
        self.encoder, self.sentences = encoder, sentences
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(encoder.width, 1))

    def forward(self, users: Tensor, items: Tensor, means: Tensor) -> Tensor:
        """(B,), (B,), (B, 2) -> (B,)."""
        states = self.encoder.pooled(self.sentences.of_ratings(users, items, means), first_token)
        return self.rating(self.head(states).squeeze(-1))


def by_length(
    network: SentenceRegressor, size: int, examples: Examples, generator: torch.Generator
) -> Tensor:
    """A random order of batches of this size, in each of which the sentences are about as long."""
    count, device = len(examples.targets), generator.device
    lengths = torch.tensor(
        network.encoder.lengths(network.sentences.of_ratings(*examples.inputs)), device=device
    )
    order = torch.randperm(count, generator=generator, device=device)
    groups = torch.arange(count, device=device) // (size * BATCHES_SORTED_TOGETHER)
    order = order[(groups * (lengths.max() + 1) + lengths[order]).argsort(stable=True)]
    whole = order[: count - count % size].view(-1, size)
    return torch.cat(
        [
            whole[torch.randperm(len(whole), generator=generator, device=device)].flatten(),
            order[whole.numel() :],
        ]
    )


class TextFactors(Factors):
    """The encoder reads the item's metadata, and adds to the item's offset and factors.

    Numbers stay numbers: the ids and means are the learned rows, and sentiment has its own weights.
    With an `encoder_rate` of 0 the encoder is frozen, and each item's `embeddings` are made once.
    """

    sentiment: Tensor
    embeddings: Tensor
    center: Tensor

    def __init__(
        self,
        train: Ratings,
        encoder: Encoder | None,
        sentences: Sentences,
        dropout: float,
        factors: int,
        regularization: float,
        encoder_rate: float,
    ) -> None:
        super().__init__(train, factors, regularization)
        self.encoder, self.encoder_rate = encoder, encoder_rate
        self.lines, width = sentences.descriptions or [], encoder.width if encoder else 0
        scores = torch.tensor(sentences.sentiment or [NEUTRAL_SENTIMENT] * train.n_items)
        self.register_buffer("sentiment", scores - scores.mean(), persistent=False)
        self.register_buffer("embeddings", torch.zeros(train.n_items, width))
        self.register_buffer("center", torch.zeros(width))
        self.sentiment_weights = nn.Parameter(torch.zeros(1 + factors))
        self.embedding_weights = nn.Parameter(torch.zeros(width, 1 + factors))
        self.dropout = nn.Dropout(dropout)

    def item_rows(self, items: Tensor) -> Tensor:
        """Each distinct item is read once."""
        distinct, places = items.unique(return_inverse=True)
        embeddings = self.embeddings[distinct]
        if self.encoder is not None and self.encoder_rate:
            fresh = self.encoder.pooled(
                [self.lines[item] for item in distinct.tolist()], mean_token
            )
            embeddings = (fresh - self.center) * embeddings.any(dim=1, keepdim=True)
        rows = super().item_rows(distinct) + self.sentiment[distinct, None] * self.sentiment_weights
        rows = rows + self.dropout(nn.functional.normalize(embeddings)) @ self.embedding_weights
        return rows.index_select(0, places)

    def penalties(self) -> list[tuple[nn.Parameter, Tensor]]:
        cost = self.embedding_weights.new_full((), EMBEDDING_PENALTY * self.std**2)
        return [*super().penalties(), (self.embedding_weights, cost)]

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = [{"params": list(self.parameters(recurse=False))}]
        if self.encoder is not None and self.encoder_rate:
            groups.append({"params": list(self.encoder.parameters()), "lr": self.encoder_rate})
        return groups


def in_item_runs(examples: Examples, generator: torch.Generator) -> Tensor:
    """A random order of short runs of one item, so that a batch holds few distinct sentences."""
    items, device = examples.inputs[1], generator.device
    order = torch.randperm(len(items), generator=generator, device=device)
    order = order[items[order].argsort(stable=True)]
    runs = torch.randperm(len(items) // RUN_LENGTH + 1, generator=generator, device=device)
    return order[runs.repeat_interleave(RUN_LENGTH)[: len(items)].argsort(stable=True)]
