"""An item with no events gets a share of the score of the known item that is most like it."""

from typing import TypedDict

import torch
from torch import Tensor

from peerage.core.runtime import Runtime
from peerage.core.sparse import SparseRows
from peerage.methods.metadata import described_alike

COMPARED = 20
# The score is multiplied by NOVELTY cosine^SHARPNESS, and shared among all that fit as well.
NOVELTY, SHARPNESS, AS_WELL = 0.5, 3, 6


class NewItemsState(TypedDict):
    items: Tensor  # (M,)
    matches: Tensor  # (M,), the known item that stands in for each
    discounts: Tensor  # (M,), the logarithm of what its score is multiplied by


def match_new_items(described: SparseRows, counts: Tensor, runtime: Runtime) -> NewItemsState:
    """From the items' metadata vectors (I x T) and their numbers of users (I,)."""
    items = ((counts == 0) & (described.counts > 0)).nonzero().squeeze(1)
    alike = described_alike(
        described, items, counts.float(), COMPARED, runtime, per_token=5 * COMPARED
    )
    found = (alike.columns[:, 0] >= 0).nonzero().squeeze(1)
    cosines = alike.values[found]
    rivals = (cosines / cosines[:, :1]).pow(AS_WELL).sum(dim=1)
    discounts = torch.log(NOVELTY * cosines[:, 0] ** SHARPNESS / rivals)
    return {"items": items[found], "matches": alike.columns[found, 0], "discounts": discounts}
