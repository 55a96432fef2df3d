"""The methods. Each works on indices and follows `peerage.methods.base.Method`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peerage.methods.base import Method

# The only names that a saved model can ask for.
METHODS = {
    "bias": "peerage.methods.bias.Bias",
    "knn": "peerage.methods.knn.KNN",
    "wga": "peerage.methods.genetic.WGA",
    "pga": "peerage.methods.genetic.PGA",
    "su": "peerage.methods.experts.SU",
    "ce": "peerage.methods.experts.CE",
    "sce": "peerage.methods.experts.SCE",
    "heavy": "peerage.methods.experts.Heavy",
    "pe": "peerage.methods.pe.PE",
    "mf": "peerage.methods.mf.MF",
    "bert_cf": "peerage.methods.bert_baselines.BertCF",
    "bert_mf": "peerage.methods.bert_baselines.BertMF",
    "bert_hors": "peerage.methods.bert_baselines.BertHoRS",
    "bert_more": "peerage.methods.bert_more.BertMore",
    "learned": "peerage.methods.learned.Learned",
}


def method_class(name: str) -> "type[Method]":
    module, _, attribute = METHODS[name].rpartition(".")
    return getattr(import_module(module), attribute)


def method_name(method: "type[Method]") -> str:
    """Its name in the table, or its import path if it lives outside the package."""
    path = f"{method.__module__}.{method.__qualname__}"
    return next((name for name, target in METHODS.items() if target == path), path)
