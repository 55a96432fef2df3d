"""`peerage recommend`."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, PositiveInt

from peerage.cli.options import parse_options, split_ids
from peerage.cli.saved import ListOptions, is_listed, items_of, profile_of
from peerage.core.errors import PeerageError


class Options(ListOptions):
    """List the best items that each user has not had.

    peerage recommend model=RUN/model out=top.csv          (all users)
    peerage recommend model=RUN/model user=42 n=5
    peerage recommend model=RUN/model profile=my-ratings.csv
    peerage recommend model=RUN/model "profile=[Toy Story,Aladdin]" where.genres=Comedy
    """

    n: PositiveInt = Field(10, description="items on each list")
    user: str | None = Field(None, description="one user's id, or several as [a,b]")
    users: str | None = Field(None, description="a file of user ids")
    profile: str | None = Field(
        None,
        description="liked ids or titles as [a,b], or a file; with user=, they add to that user's",
    )
    attributes: dict[str, list[str]] | None = Field(
        None, description="the person's value in a column of the user table"
    )
    candidates: str | None = Field(
        None, description="only these items: [a,b], or a file of items, or of users and items"
    )
    allow_rated: bool | None = Field(
        None, description="also list the user's own items (default: as dataset.repeats had it)"
    )
    order: Literal["joined", "rating"] = Field(
        "joined",
        description="joined: the model's own order; rating: by predicted rating alone",
    )


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if options.users and (options.user or options.profile):
        raise PeerageError("give only one of users and user, or of users and profile")
    model = options.open(options.users, options.profile, options.candidates, options.exclude)

    from peerage.data.requests import read_ids

    users: Any = None
    if options.user:
        users = split_ids(options.user, model.ratings.user_ids)
    elif options.users and is_listed(options.users):
        users = split_ids(options.users, ())
    elif options.users:
        (users,) = read_ids(options.users, model.ratings, options.encoding, user=None)
    lists = model.recommend(
        users,
        options.n,
        profile=profile_of(options.profile, model, options.encoding),
        attributes=options.attributes,
        candidates=items_of(options.candidates, model, options.encoding),
        allow_rated=options.allow_rated,
        order=options.order,
        **options.controls(model),
    )
    options.deliver(lists)
