"""`peerage similar`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveInt

from peerage.cli.options import parse_options, split_ids
from peerage.cli.serving import ModelOptions
from peerage.core.errors import PeerageError


class Options(ModelOptions):
    """List the items most like an item, or the users most like a user.

    peerage similar model=RUN/model item=50 n=5
    peerage similar model=RUN/model all=items out=similar.csv
    """

    item: str | None = Field(None, description="one item's id, or several as [a,b]")
    user: str | None = Field(None, description="one user's id, or several as [a,b]")
    all: Literal["items", "users"] | None = Field(None, description="items or users: every one")
    n: PositiveInt = Field(10, description="how many for each")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if sum(map(bool, (options.item, options.user, options.all))) != 1:
        raise PeerageError("give one of item=ID, user=ID, all=items and all=users")
    model, given = options.open(), options.item or options.user
    similar = model.similar_items if options.item or options.all == "items" else model.similar_users
    known = model.ratings.item_ids if options.item else model.ratings.user_ids
    options.deliver(similar(split_ids(given, known) if given else None, options.n))
