"""pandas, Polars and Arrow tables, as pandas frames."""

from typing import Any

import pandas as pd
import pyarrow as pa

# pandas would turn whole numbers with a gap into floats, and long ids would lose digits.
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def is_frame(value: Any) -> bool:
    """Whether it is a table of any library that speaks Arrow's C interface."""
    arrow = hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")
    return arrow or isinstance(value, pd.DataFrame) or hasattr(value, "collect_schema")


def to_pandas(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    return from_arrow(pa.table(frame.collect() if hasattr(frame, "collect") else frame))


def from_arrow(table: pa.Table) -> pd.DataFrame:
    gaps = any(column.null_count and column.type in NULLABLE for column in table.columns)
    return table.to_pandas(types_mapper=NULLABLE.get if gaps else None)


def with_index_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Each named level of the index becomes a column, unless it is one already."""
    levels = {
        name: frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    }
    if not levels:
        return frame
    parts = [pd.DataFrame(levels), frame.reset_index(drop=True)]
    return pd.concat(parts, axis=1).set_axis(frame.index)
