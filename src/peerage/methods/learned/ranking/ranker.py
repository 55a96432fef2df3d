"""`learned`'s ranker at work: it scores each query's candidates, and says which items did most."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.topk import top_k
from peerage.data.queries import Queries
from peerage.data.ratings import Ratings
from peerage.methods.learned.ranking.candidates import CANDIDATES, Candidates
from peerage.methods.learned.ranking.features import LOG_SCALE, Inputs, write_logarithms
from peerage.methods.learned.ranking.network import RankingNetwork
from peerage.methods.learned.ranking.slots import Slots
from peerage.methods.learned.ranking.training import RankerState
from peerage.methods.ranking import LEAST_SCORE, ItemFilter, RankedItems
from peerage.training.network import restored

LEAST_LOGIT = math.log(LEAST_SCORE)


class LearnedRanker:
    def __init__(self, train: Ratings, state: RankerState, runtime: Runtime) -> None:
        self._candidates = Candidates(train, state["tables"], state["signals"], runtime)
        self._state, self._network = state, None
        if (weights := state["network"]) is not None:
            self._network = restored(lambda: RankingNetwork(*state["sizes"]), weights, runtime)
        known, shares = train.activity[1] > 0, self._candidates.popularity
        self._by_popularity = (shares / shares.sum() + LEAST_SCORE).log()
        # The item whose features each item takes, and what is then added to its score's logarithm.
        self._matches = torch.arange(train.n_items, device=known.device)
        self._discounts = torch.where(known, 0, LEAST_LOGIT)
        self.new_items = torch.zeros_like(known)
        if (new := state["tables"].get("new_items")) is not None:
            self._matches[new["items"]], self._discounts[new["items"]] = (
                new["matches"],
                new["discounts"],
            )
            self.new_items[new["items"]] = True

    def rank(self, queries: Queries, k: int, allowed: ItemFilter) -> RankedItems:
        """Past the first `CANDIDATES`, the items keep the order in which they were found."""
        queries = self._with_matches(queries)
        items, found = self._candidates.find(queries, max(k, CANDIDATES), allowed)
        first, logits = items[:, :CANDIDATES], found.new_empty(len(items), CANDIDATES)
        priors = self._by_popularity[self._matches[first]]
        if (segments := self._candidates.features.segments) is not None:
            priors += segments.log_priors(queries, self._matches[first])

        def score(rows: slice, inputs: Inputs) -> None:
            by_popularity = priors[rows] + inputs.offsets
            # The first user feature is 0 where the history holds nothing, or only dislikes.
            logits[rows] = torch.where(inputs.users[:, :1] > 0, self._logits(inputs), by_popularity)

        self._candidates.for_blocks(queries, self._matches[first], score)
        logits = (logits + self._discounts[first]).clamp_min(2 * LEAST_LOGIT)
        scores = logits.sigmoid().masked_fill_(first < 0, -torch.inf)
        best = top_k(scores, k, in_order=True)
        first, scores = first.gather(1, best), scores.gather(1, best)
        if k <= CANDIDATES:
            return RankedItems(first, scores)
        later = (
            scores[:, -1:] * (found[:, CANDIDATES:] / found[:, CANDIDATES - 1 : CANDIDATES])
        ).clamp_min(1e-30)
        later = later.minimum(scores[:, -1:]).masked_fill_(items[:, CANDIDATES:] < 0, -torch.inf)
        return RankedItems(
            torch.cat([first, items[:, CANDIDATES:]], 1), torch.cat([scores, later], 1)
        )

    def knows_attributes(self, queries: Queries) -> Tensor:
        if (segments := self._candidates.features.segments) is None:
            return torch.zeros_like(queries.users, dtype=torch.bool)
        return segments.vectors(queries).any(dim=1)

    def contributions(self, queries: Queries, item: Tensor) -> Tensor:
        """The share of the score that is lost if each item's part is taken out of the sums."""
        features, own, items = (
            self._candidates.features,
            queries.events.pairs,
            self._matches[item][None],
        )
        queries = self._with_matches(queries)
        history = features.history(queries)
        if (count := len(history.pairs.rows)) == 0:
            return own.pattern().values * 0
        inputs = features(queries, history, items)
        sums, _ = features.sums(history, Slots(items, len(self._matches)), by_item=True)
        signals, terms = len(inputs.names), torch.stack(list(sums.values()), dim=1)  # (P, T, 1)
        without = inputs.candidates.repeat(count, 1, 1)
        without[:, signals : signals + len(sums)] -= terms
        write_logarithms(without, signals)
        changed = inputs._replace(candidates=without, users=inputs.users.expand(count, -1))
        lost = -torch.expm1(self._logits(changed) - self._logits(inputs))[:, 0]
        by_item = lost.new_zeros(len(self._matches)).index_copy_(0, history.pairs.columns, lost)
        return by_item[self._matches[own.columns]]

    def _with_matches(self, queries: Queries) -> Queries:
        """A new item in a history counts as its match."""
        own = queries.events
        if not self.new_items[own.events.columns].any():
            return queries
        moved = replace(own, events=replace(own.events, columns=self._matches[own.events.columns]))
        return replace(queries, events=moved.select(own.events.rows[:0]).joined(moved))

    @torch.no_grad()
    def _logits(self, inputs: Inputs) -> Tensor:
        if self._network is not None:
            return self._network(*inputs[:3])
        return (
            inputs.candidates[:, self._state["single_signal"]]
            - math.log(LOG_SCALE)
            + inputs.offsets
        )
