"""`peerage similar`."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveInt

from peerage.cli.options import parse_options, split_ids
from peerage.cli.saved import ListOptions
from peerage.core.errors import PeerageError


class Options(ListOptions):
    """List the items most like an item, or the users most like a user.

    peerage similar model=RUN/model item=50 n=5
    peerage similar model=RUN/model all=items out=similar.csv
    """

    item: str | None = Field(None, description="one item's id or title, or several as [a,b]")
    user: str | None = Field(None, description="one user's id, or several as [a,b]")
    all: Literal["items", "users"] | None = Field(None, description="items or users: every one")
    n: PositiveInt = Field(10, description="how many for each")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if sum(map(bool, (options.item, options.user, options.all))) != 1:
        raise PeerageError("give one of item=ID, user=ID, all=items and all=users")
    by_items = bool(options.item) or options.all == "items"
    if not by_items and (options.exclude or options.where or options.diversity):
        raise PeerageError("exclude, where and diversity are for similar items, not users")
    model, given = options.open(options.exclude), options.item or options.user
    known = model.ratings.item_ids if by_items else model.ratings.user_ids
    ids = split_ids(given, known) if given else None
    if by_items:
        options.deliver(model.similar_items(ids, options.n, **options.controls(model)))
    else:
        options.deliver(model.similar_users(ids, options.n, offset=options.offset))
