"""`peerage predict`."""

from collections.abc import Sequence

from pydantic import Field

from peerage.cli.options import parse_options
from peerage.cli.saved import ModelOptions


class Options(ModelOptions):
    """Predict a rating for each (user, item) pair of a file, in the file's order.

    peerage predict model=RUN/model pairs=pairs.csv out=predicted.csv
    """

    pairs: str = Field(description="a table with a user column and an item column")
    user: str | None = Field(None, description="the user column: a name, or a position from 0")
    item: str | None = Field(None, description="the item column: a name, or a position from 0")
    timestamp: str | None = Field(
        None, description="the column of the ratings' times; false ignores it"
    )
    encoding: str | None = Field(None, description="of the file, if not a usual one")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    model = options.open(options.pairs)

    from peerage.data.requests import read_pairs

    columns = options.user, options.item, options.timestamp
    user, item, time = (int(c) if c and c.isdecimal() else c for c in columns)
    timed = model.fitted.uses_times and (options.timestamp or "").lower() != "false"
    pairs = read_pairs(options.pairs, model.ratings, options.encoding, user, item, timed and time)
    options.deliver(model.predict(*pairs))
