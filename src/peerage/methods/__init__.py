"""The methods. Each works on indices and follows `peerage.methods.base.Method`."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peerage.methods.base import Method

METHODS = {
    "bias": "peerage.methods.bias.Bias",
    "knn": "peerage.methods.knn.KNN",
    "wga": "peerage.methods.genetic.methods.WGA",
    "pga": "peerage.methods.genetic.methods.PGA",
    "su": "peerage.methods.experts.baselines.SU",
    "ce": "peerage.methods.experts.baselines.CE",
    "sce": "peerage.methods.experts.baselines.SCE",
    "heavy": "peerage.methods.experts.baselines.Heavy",
    "pe": "peerage.methods.experts.pe.PE",
    "mf": "peerage.methods.mf.MF",
    "bert_cf": "peerage.methods.bert.baselines.BertCF",
    "bert_mf": "peerage.methods.bert.baselines.BertMF",
    "bert_hors": "peerage.methods.bert.baselines.BertHoRS",
    "bert_more": "peerage.methods.bert.more.BertMore",
    "learned": "peerage.methods.learned.method.Learned",
    "popular": "peerage.methods.popular.Popular",
    "cooccurrence": "peerage.methods.cooccurrence.Cooccurrence",
    "ials": "peerage.methods.ials.IALS",
    "ease": "peerage.methods.ease.EASE",
}
ENTRY_POINTS = "peerage.methods"


@cache
def installed_methods() -> dict[str, str]:
    """The import path of each method that an installed package has registered, by its name."""
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINTS)
    return {each.name: f"{each.module}.{each.attr}" for each in found if each.name not in METHODS}


def is_registered(name: str) -> bool:
    """A saved model can ask for these methods alone."""
    return name in METHODS or name in installed_methods()


def method_class(name: str) -> "type[Method]":
    module, _, attribute = (METHODS.get(name) or installed_methods()[name]).rpartition(".")
    return getattr(import_module(module), attribute)


def method_name(method: "type[Method]") -> str:
    """Its registered name, or else its import path."""
    path = f"{method.__module__}.{method.__qualname__}"
    if own := [name for name, target in METHODS.items() if target == path]:
        return own[0]
    # An entry point may name a module that only imports the class.
    alike = (
        n for n, target in installed_methods().items() if target.endswith(f".{method.__name__}")
    )
    return next((name for name in alike if method_class(name) is method), path)
