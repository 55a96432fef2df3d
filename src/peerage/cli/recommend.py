"""`peerage recommend`."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, PositiveInt

from peerage.cli.options import parse_options, split_ids
from peerage.cli.serving import ModelOptions
from peerage.core.errors import PeerageError
from peerage.core.files import as_path


class Options(ModelOptions):
    """List the best items that each user has not rated.

    peerage recommend model=RUN/model out=top.csv          (all users)
    peerage recommend model=RUN/model user=42 n=5
    peerage recommend model=RUN/model profile=my-ratings.csv
    """

    n: PositiveInt = Field(10, description="items on each list")
    user: str | None = Field(None, description="one user's id, or several as [a,b]")
    users: str | None = Field(None, description="a file of user ids")
    profile: str | None = Field(
        None,
        description="a file of someone's items and ratings; with user=, they add to that user's",
    )
    candidates: str | None = Field(
        None, description="only these items: [a,b], or a file of items, or of users and items"
    )
    allow_rated: bool = Field(False, description="also list items that the user has rated")
    order: Literal["joined", "rating"] = Field(
        "joined",
        description="joined: the ranker's score and the predicted rating; rating: the latter alone",
    )
    encoding: str | None = Field(None, description="of the input files, if not a usual one")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if options.users and (options.user or options.profile):
        raise PeerageError("give only one of users and user, or of users and profile")
    model = options.open(options.users, options.profile, options.candidates)

    import pandas as pd

    from peerage.data.requests import read_candidates, read_ids, read_profiles

    def ids(value: str | None, role: str) -> Any:
        if value is None:
            return None
        if value.startswith("[") and value.endswith("]") and not as_path(value).exists():
            return split_ids(value, model.ratings.item_ids if role == "item" else ())
        if role == "user":
            return read_ids(value, model.ratings, options.encoding, user=None)[0]
        users, items = read_candidates(value, model.ratings, options.encoding)
        return items if users is None else pd.DataFrame({"user": users, "item": items})

    profile = None
    if options.profile:
        profile = read_profiles(options.profile, model.ratings, options.encoding)
    lists = model.recommend(
        split_ids(options.user, model.ratings.user_ids)
        if options.user
        else ids(options.users, "user"),
        options.n,
        profile=profile,
        candidates=ids(options.candidates, "item"),
        allow_rated=options.allow_rated,
        order=options.order,
    )
    options.deliver(lists)
