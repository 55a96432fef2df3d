"""The public class of each method, such as `peerage.PGA`, and loading a saved model."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, Concatenate, ParamSpec, cast

import pandas as pd
from pydantic import InstanceOf

from peerage.core.files import PathLike, as_path
from peerage.core.runtime import Runtime
from peerage.core.settings import Settings
from peerage.methods import (
    METHODS,
    bias,
    cooccurrence,
    ease,
    ials,
    knn,
    method_class,
    method_name,
    mf,
    popular,
)
from peerage.methods.base import Method
from peerage.methods.bert import baselines as bert
from peerage.methods.bert import more
from peerage.methods.experts import baselines as groups
from peerage.methods.experts import pe
from peerage.methods.genetic import methods as genetic
from peerage.methods.learned import method as learned
from peerage.model.model import DEFAULT_RANKER, Model, Tune
from peerage.model.storage import load_model
from peerage.model.warm_up import warm_up

Parameters = ParamSpec("Parameters")


class ModelOptions(Runtime):
    """What every class takes beside its method's settings. See `Model`."""

    ranker: str | Method | InstanceOf[Model] | None = DEFAULT_RANKER
    tune: Tune = None
    metric: str | None = None


def takes(
    options: Callable[Parameters, Any],
) -> Callable[[Any], Callable[Concatenate[Any, Parameters], None]]:
    """Show type checkers and `help` the fields of `options` as a constructor's parameters."""

    def decorate(constructor: Any) -> Any:
        fields = cast(type[Settings], options).model_fields.items()
        own = [Parameter(name, Parameter.KEYWORD_ONLY, default=f.default) for name, f in fields]
        constructor.__signature__ = Signature([Parameter("self", Parameter.POSITIONAL_ONLY), *own])
        return constructor

    return decorate


class Estimator(Model):
    """A `Model` whose constructor also takes its method's settings."""

    def __init__(self, method: type[Method], options: dict[str, Any]) -> None:
        shared = {name: options.pop(name) for name in ModelOptions.model_fields if name in options}
        super().__init__(method(**options), **shared)


class Learned(Estimator):
    """Predicts ratings and ranks items, each with a small network that learns what counts."""

    class Options(ModelOptions, learned.Learned): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(learned.Learned, options)


class Bias(Estimator):
    """The mean, plus a shrunk offset for each user and item."""

    class Options(ModelOptions, bias.Bias): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(bias.Bias, options)


class KNN(Estimator):
    """Mean-centred nearest neighbours, among users or among items."""

    class Options(ModelOptions, knn.KNN): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(knn.KNN, options)


class WGA(Estimator):
    """Neighbours under a similarity that a genetic algorithm tunes for all users (Lee, 2018)."""

    class Options(ModelOptions, genetic.WGA): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(genetic.WGA, options)


class PGA(Estimator):
    """Neighbours under a similarity that a genetic algorithm tunes for each user (Lee, 2018)."""

    class Options(ModelOptions, genetic.PGA): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(genetic.PGA, options)


class SU(Estimator):
    """A fixed group of the most similar users (Chung et al., 2018)."""

    class Options(ModelOptions, groups.SU): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(groups.SU, options)


class CE(Estimator):
    """One group of common experts for everyone (Chung et al., 2018)."""

    class Options(ModelOptions, groups.CE): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(groups.CE, options)


class SCE(Estimator):
    """The most similar of the common experts (Chung et al., 2018)."""

    class Options(ModelOptions, groups.SCE): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(groups.SCE, options)


class Heavy(Estimator):
    """The users with the most ratings, for everyone."""

    class Options(ModelOptions, groups.Heavy): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(groups.Heavy, options)


class PE(Estimator):
    """Personalized experts, chosen by a cost-sensitive SVM (Chung et al., 2018)."""

    class Options(ModelOptions, pe.PE): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(pe.PE, options)

    def svm_weights(self) -> pd.Series:
        """The SVM's weight on each standardised expertise measure."""
        return pd.Series(self.state["svm_weights"].tolist(), self.state["features"], name="weight")


class MF(Estimator):
    """Matrix factorisation with offsets."""

    class Options(ModelOptions, mf.MF): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(mf.MF, options)


class BertCF(Estimator):
    """Item neighbours, by embeddings of their metadata (Jeung et al., 2025)."""

    class Options(ModelOptions, bert.BertCF): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(bert.BertCF, options)


class BertMF(Estimator):
    """Matrix factorisation that starts from embeddings of metadata (Jeung et al., 2025)."""

    class Options(ModelOptions, bert.BertMF): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(bert.BertMF, options)


class BertHoRS(Estimator):
    """Self-attention over ids, with embeddings of reviews (Jeung et al., 2025)."""

    class Options(ModelOptions, bert.BertHoRS): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(bert.BertHoRS, options)


class BertMore(Estimator):
    """BERT with ratings, sentiment and metadata (Jeung et al., 2025)."""

    class Options(ModelOptions, more.BertMore): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(more.BertMore, options)


class Popular(Estimator):
    """Ranks the items that most users have had, and lately where that helps."""

    class Options(ModelOptions, popular.Popular): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(popular.Popular, options)


class EASE(Estimator):
    """Ranks by a linear regression of each item on the others (Steck, 2019)."""

    class Options(ModelOptions, ease.EASE): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(ease.EASE, options)


class Cooccurrence(Estimator):
    """Ranks the items that share most users with those of the history."""

    class Options(ModelOptions, cooccurrence.Cooccurrence): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(cooccurrence.Cooccurrence, options)


class IALS(Estimator):
    """Ranks by implicit alternating least squares (Hu, Koren and Volinsky, 2008)."""

    class Options(ModelOptions, ials.IALS): ...

    @takes(Options)
    def __init__(self, **options: Any) -> None:
        super().__init__(ials.IALS, options)


def estimator_class(name: str) -> Callable[..., Model]:
    """The public class of a method in `METHODS`."""
    return globals()[method_class(name).__name__]


def load(
    folder: PathLike,
    *,
    device: str = "auto",
    memory_gb: float | None = None,
    method: type[Method] | None = None,
    ranker: type[Method] | None = None,
) -> Model:
    """Open a saved model. Pass `method` or `ranker` if its class lives outside the package."""
    loaded = load_model(
        as_path(folder), Runtime(device=device, memory_gb=memory_gb), method, ranker
    )
    warm_up(loaded.fitted)
    name = method_name(type(loaded.fitted.method))
    return cast(type[Model], estimator_class(name) if name in METHODS else Model).around(
        *loaded[:2]
    )
