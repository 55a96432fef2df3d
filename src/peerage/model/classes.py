"""The public class of each method, such as `peerage.PGA`, and loading a saved model."""

import inspect
from functools import cache
from typing import Any

from peerage.core.files import PathLike, as_path
from peerage.core.runtime import Runtime
from peerage.methods import METHODS, method_class, method_name
from peerage.methods.base import Method
from peerage.model.model import Model
from peerage.model.storage import load_model


@cache
def model_class(name: str) -> type[Model]:
    """The public class of a method, such as `peerage.PGA`: a `Model` built from its settings."""
    method = method_class(name)

    def initialize(self: Model, **settings: Any) -> None:
        runtime = {
            key: settings.pop(key) for key in ("tune", *Runtime.model_fields) if key in settings
        }
        Model.__init__(self, method(**settings), **runtime)

    parameters = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for key, field in (method.model_fields | Runtime.model_fields).items()
    ]
    parameters.append(inspect.Parameter("tune", inspect.Parameter.KEYWORD_ONLY, default=None))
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
    Model.__init__(model, fitted.method)
    model.runtime, model._fitted = fitted.runtime, fitted
    return model
