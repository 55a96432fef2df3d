"""What the commands that use a saved model share: opening it, and delivering a table."""

import logging
import os
from typing import TYPE_CHECKING, Any

from pydantic import Field, NonNegativeInt, PositiveFloat

from peerage.cli.options import split_ids
from peerage.core.files import as_path
from peerage.core.ownership import input_key
from peerage.core.settings import Probability, Settings

if TYPE_CHECKING:
    import pandas as pd

    from peerage.model.model import Model

SHOWN_ROWS = 120

log = logging.getLogger(__name__)


class SavedModel(Settings):
    model: str = Field(description="the folder `model` of a run")
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N")
    memory_gb: PositiveFloat | None = Field(None, description="the budget for working memory")


class ModelOptions(SavedModel):
    out: str | None = Field(
        None, description="write to this .csv, .tsv, .xlsx, .parquet or .jsonl instead of printing"
    )

    def open(self, *inputs: str | None) -> "Model":
        """Load the model, and check that `out` can be written and harms no file of the user's."""
        from peerage.data.io.writing import require_table_path
        from peerage.estimators import load

        model = load(self.model, device=self.device, memory_gb=self.memory_gb)
        if self.out:
            read = [input_key(path) for path in inputs if path and not is_listed(path)]
            require_table_path(as_path(self.out), [*read, *model.ratings.inputs])
        return model

    def deliver(self, frame: "pd.DataFrame", title: str = "") -> None:
        from peerage.cli.display import print_frame
        from peerage.data.io.writing import write_table

        if self.out:
            write_table(frame, as_path(self.out))
            log.info("Wrote %s rows to %s", f"{len(frame):,}", self.out)
            return
        print_frame(frame.head(SHOWN_ROWS), title)
        if len(frame) > SHOWN_ROWS:
            log.info("These are %s of %s rows; out=FILE writes all", SHOWN_ROWS, f"{len(frame):,}")


class ListOptions(ModelOptions):
    """The controls that `recommend` and `similar` share."""

    exclude: str | None = Field(None, description="never these items: [a,b], or a file")
    where: dict[str, list[str]] | None = Field(
        None,
        description="only items with this value in the item table: also [a,b] or '<20'",
    )
    offset: NonNegativeInt = Field(0, description="pass over this many places")
    diversity: Probability = Field(0, description="from 0 to 1: how much to prefer unlike items")
    encoding: str | None = Field(None, description="of the input files, if not a usual one")

    def controls(self, model: "Model") -> dict[str, Any]:
        exclude = items_of(self.exclude, model, self.encoding)
        return self.model_dump(include={"where", "offset", "diversity"}) | {"exclude": exclude}


def is_listed(value: str) -> bool:
    """Whether it is [a,b], and not a file. `Path.exists` would raise for a long list."""
    return value.startswith("[") and value.endswith("]") and not os.path.exists(value)  # noqa: PTH110


def items_of(value: str | None, model: "Model", encoding: str | None) -> Any:
    """Ids or titles in brackets, one id, or a file of items, which may have a user column."""
    import pandas as pd

    from peerage.data.requests import read_candidates

    if value is None:
        return None
    if is_listed(value) or (value in model.ratings.item_ids and not as_path(value).exists()):
        return split_ids(value, model.ratings.item_ids)
    users, items = read_candidates(value, model.ratings, encoding)
    return items if users is None else pd.DataFrame({"user": users, "item": items})


def profile_of(value: str | None, model: "Model", encoding: str | None) -> Any:
    """Liked ids or titles in brackets, or a file of events."""
    from peerage.data.requests import read_profiles

    if value is None or is_listed(value):
        return items_of(value, model, encoding)
    return read_profiles(value, model.ratings, encoding)
