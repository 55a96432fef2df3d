"""Bring a model that was saved in an earlier format up to the present one."""

import re
from typing import Any

import torch

from peerage.core.runtime import Runtime
from peerage.data.ratings import Ratings
from peerage.methods import METHODS
from peerage.methods.ease import EASE

# By method, the patterns of format 1's names in the state, and today's names.
RENAMED = {
    "learned": {
        "^trust$": "network_weight",
        "^spread$": "std",
        "^latent.trait_": "latent.side_",
        "^network.voters": "network.attention",
        "^network.direct": "network.linear",
        "^network.head": "network.perceptron",
    },
    "bert_more": {"^network.reading": "network.embedding"},
}
# What format 1 always did, where there is now a setting with another default.
IMPLIED_SETTINGS = {"learned": {"pool": None}, "bert_more": {"wording": "labelled"}}


def from_format_1(
    manifest: dict[str, Any], flat: dict[str, Any], train: Ratings, runtime: Runtime
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 1 had one flat state, and saved no ranker: its lists came from EASE."""
    name, withheld = manifest["method"], flat.pop("model.withheld", None)
    state: dict[str, Any] = {}
    for key, value in flat.items():
        for pattern, renamed in RENAMED.get(name, {}).items():
            key = re.sub(pattern, renamed, key)
        group, dot, rest = key.partition(".")
        if dot and name in METHODS:
            state.setdefault(group, {})[rest] = value
        else:
            state[key] = value
    if name == "learned":
        state = {
            "training": [],
            "k": manifest["settings"]["k"],
            "attributes": None,
            "modelled_items": torch.arange(train.n_items, device=runtime.device),
        } | state
    manifest = manifest | {"settings": manifest["settings"] | IMPLIED_SETTINGS.get(name, {})}
    settings = {"ridge": len(train) ** 0.5}
    states = {"method": state, "ranker": EASE(**settings).fit(train, runtime), "withheld": withheld}
    return manifest | {"ranker": {"method": "ease", "settings": settings}}, states
