"""`peerage explain`."""

from collections.abc import Sequence

from pydantic import Field

from peerage.cli.options import parse_options
from peerage.cli.saved import ModelOptions, profile_of
from peerage.core.errors import PeerageError


class Options(ModelOptions):
    """Show why an item is recommended: the user's own items that did most, and then the rest.

    peerage explain model=RUN/model user=42 item=50
    peerage explain model=RUN/model profile=[260,1196] item=1210
    """

    item: str = Field(description="the item's id or title")
    user: str | None = Field(None, description="the user's id")
    profile: str | None = Field(None, description="liked ids or titles as [a,b], or a file")
    attributes: dict[str, list[str]] | None = Field(
        None, description="the person's value in a column of the user table"
    )
    full: bool = Field(False, description="give every term of the predicted rating")
    encoding: str | None = Field(None, description="of the profile's file, if not a usual one")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if options.user is None and options.profile is None and options.attributes is None:
        raise PeerageError("user must be set, or profile")
    model = options.open(options.profile)
    profile = profile_of(options.profile, model, options.encoding)
    parts = model.explain(
        options.user,
        options.item,
        profile=profile,
        attributes=options.attributes,
        full=options.full,
    )
    who = "The profile" if options.user is None else f"User {options.user}"
    figure = "score" if model.fitted.predictor is None else "predicted rating"
    total = parts["contribution"].sum()
    options.deliver(parts, f"{who}, {model.title(options.item)}: {figure} {total:.4f}")
