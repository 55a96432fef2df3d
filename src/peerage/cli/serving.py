"""What the commands that use a saved model share: opening it, and delivering a table."""

import logging
from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat

from peerage.core.files import as_path
from peerage.core.ownership import input_key
from peerage.core.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

    from peerage.model.model import Model

SHOWN_ROWS = 120

log = logging.getLogger(__name__)


class ModelOptions(Settings):
    model: str = Field(description="the folder `model` of a run")
    out: str | None = Field(
        None, description="write to this .csv, .tsv, .xlsx, .parquet or .jsonl instead of printing"
    )
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N")
    memory_gb: PositiveFloat | None = Field(None, description="the budget for working memory")

    def open(self, *inputs: str | None) -> "Model":
        """Load the model, and check that `out` can be written and harms no file of the user's."""
        from peerage.data.io.writing import require_table_path
        from peerage.estimators import load

        model = load(self.model, device=self.device, memory_gb=self.memory_gb)
        if self.out:
            read = [input_key(path) for path in inputs if path]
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
