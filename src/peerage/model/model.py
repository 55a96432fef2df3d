"""The public model: any method, spoken to in the user's own ids."""

import inspect
import logging
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like
from torch import Tensor

from peerage.data.cells import encode_text
from peerage.data.ratings import Ratings
from peerage.errors import PeerageError
from peerage.files import PathLike, as_path
from peerage.methods import METHODS, method_class, method_name
from peerage.methods.base import HasNeighborhoods, Method, State
from peerage.model.fitted import Fitted, Source
from peerage.model.storage import load_model, save_model
from peerage.neighbors.pairs import Expertise
from peerage.runtime import Runtime

MOSTLY = 0.9

log = logging.getLogger(__name__)


class Model:
    """A method, with ids, fallbacks, clipping, saving and device placement around it."""

    def __init__(
        self, method: Method, *, seed: int = 0, device: str = "auto", memory_gb: float | None = None
    ) -> None:
        self.method = method
        self.runtime = Runtime(seed=seed, device=device, memory_gb=memory_gb)
        self._fitted: Fitted | None = None

    def __repr__(self) -> str:
        return repr(self.method)

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise PeerageError("the model is not fitted yet; call fit(ratings) first")
        return self._fitted

    @property
    def state(self) -> State:
        """What fitting learned. Per-user tensors follow `model.ratings.user_ids`."""
        return self.fitted.state

    @property
    def ratings(self) -> Ratings:
        return self.fitted.train

    def fit(self, ratings: Ratings | pd.DataFrame) -> Self:
        if isinstance(ratings, pd.DataFrame):
            ratings = Ratings.from_frame(ratings)
        if not isinstance(ratings, Ratings) or len(ratings) == 0:
            raise PeerageError("fit needs some Ratings or a DataFrame; see peerage.read_ratings")
        train = ratings.to(self.runtime.device)
        self._fitted = Fitted(
            self.method, train, self.method.fit(train, self.runtime), self.runtime
        )
        return self

    def predict(self, users: Any, items: Any) -> pd.DataFrame:
        """A row per pair, in order: user, item, prediction, source. One id may meet many."""
        user_texts, user_indices = self._locate(users, self.ratings.user_ids)
        item_texts, item_indices = self._locate(items, self.ratings.item_ids)
        if is_list_like(users) and is_list_like(items) and len(user_texts) != len(item_texts):
            raise PeerageError(f"got {len(user_texts)} users but {len(item_texts)} items")
        values, sources = self.fitted.predict(*torch.broadcast_tensors(user_indices, item_indices))
        warn_if_mostly_unknown(sources)
        user_texts, item_texts = np.broadcast_arrays(user_texts, item_texts)
        return prediction_frame(user_texts, item_texts, values, sources)

    def experts(self, user: Any) -> pd.DataFrame:
        """The users whom this one heeds most, best first, with their expertise measures."""
        index = self._known(user, "user")
        if not isinstance(self.fitted.predictor, HasNeighborhoods):
            raise PeerageError(f"{type(self.method).__name__} picks no neighbours among users")
        group = self.fitted.predictor.neighborhoods(index)
        group, expertise = group[group >= 0], Expertise(self.ratings, self.runtime)
        (pairs,) = expertise.with_everyone(index)
        frame = pd.DataFrame(pairs.take(group[None]).features()[0].cpu(), columns=expertise.names)
        frame.insert(0, "expert", self.ratings.user_ids[group.tolist()])
        return frame

    def svm_weights(self) -> pd.Series:
        """`pe`'s weight on each standardised expertise measure."""
        if "svm_weights" not in self.state:
            raise PeerageError(f"{type(self.method).__name__} has no SVM; PE has")
        return pd.Series(self.state["svm_weights"].tolist(), self.state["features"], name="weight")

    def save(self, folder: PathLike) -> None:
        """Write the model, training ratings included, so that `peerage.load` needs nothing else."""
        save_model(self.fitted, as_path(folder))

    def _known(self, one: Any, kind: str) -> Tensor:
        """The index of one user or item that has ratings. -> (1,)."""
        side = ("user", "item").index(kind)
        texts, index = self._locate([one], (self.ratings.user_ids, self.ratings.item_ids)[side])
        if index < 0 or self.ratings.counts[side][index] == 0:
            raise PeerageError(f"the model has no ratings for {kind} {texts[0]!r}")
        return index

    def _locate(self, ids: Any, index: pd.Index) -> tuple[np.ndarray, Tensor]:
        """Ids as text, and their places in the index, or -1."""
        if isinstance(ids, Tensor):
            ids = ids.tolist()
        codes, texts = encode_text(ids if is_list_like(ids) else [ids])
        places = torch.from_numpy(index.get_indexer(texts)[codes])
        return texts.to_numpy()[codes], places.to(self.runtime.device)


def prediction_frame(users: Any, items: Any, values: Tensor, sources: Tensor) -> pd.DataFrame:
    labels = np.array([source.label for source in Source], dtype=object)
    return pd.DataFrame(
        {
            "user": users,
            "item": items,
            "prediction": values.cpu().numpy(),
            "source": labels[sources.cpu().numpy()],
        }
    )


def warn_if_mostly_unknown(sources: Tensor) -> None:
    unknown = int((sources >= Source.unknown_user).sum())
    if unknown > MOSTLY * len(sources):
        log.warning(
            "%s of %s pairs have a user or item with no training ratings, and got the fallback. "
            "Are the columns swapped, or the ids written differently?",
            f"{unknown:,}",
            f"{len(sources):,}",
        )


@cache
def model_class(name: str) -> type[Model]:
    """The public class of a method, such as `peerage.PGA`: a `Model` built from its settings."""
    method = method_class(name)

    def initialize(self: Model, **settings: Any) -> None:
        runtime = {key: settings.pop(key) for key in Runtime.model_fields if key in settings}
        Model.__init__(self, method(**settings), **runtime)

    parameters = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for key, field in (method.model_fields | Runtime.model_fields).items()
    ]
    members = {"__init__": initialize, "__signature__": inspect.Signature(parameters)}
    return type(
        method.__name__, (Model,), {"__module__": "peerage", "__doc__": method.__doc__, **members}
    )


def load(
    folder: PathLike,
    *,
    device: str = "auto",
    memory_gb: float | None = None,
    method: type[Method] | None = None,
) -> Model:
    """Open a saved model. Pass `method` if its class lives outside the package."""
    runtime = Runtime(device=device, memory_gb=memory_gb)
    fitted = load_model(as_path(folder), runtime, method)
    name = method_name(type(fitted.method))
    model = object.__new__(model_class(name) if name in METHODS else Model)
    model.method, model.runtime, model._fitted = fitted.method, fitted.runtime, fitted
    return model
