"""The methods. Each works on indices and follows `peerage.methods.base.Method`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peerage.methods.base import Method

# The only names that a saved model can ask for.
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


def method_class(name: str) -> "type[Method]":
    module, _, attribute = METHODS[name].rpartition(".")
    return getattr(import_module(module), attribute)


def method_name(method: "type[Method]") -> str:
    """Its name in the table, or its import path if it lives outside the package."""
    path = f"{method.__module__}.{method.__qualname__}"
    return next((name for name, target in METHODS.items() if target == path), path)
