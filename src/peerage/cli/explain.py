"""`peerage explain`."""

from collections.abc import Sequence

from pydantic import Field

from peerage.cli.options import parse_options
from peerage.cli.serving import ModelOptions


class Options(ModelOptions):
    """Show the parts that sum to one prediction, and which of the user's items lead to this one.

    peerage explain model=RUN/model user=42 item=50
    """

    user: str = Field(description="the user's id")
    item: str = Field(description="the item's id")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    model, pair = options.open(), (options.user, options.item)

    from peerage.cli.display import print_frame

    title = f"User {options.user}, {model.title(options.item)}"
    if not model.method.predicts_ratings:
        options.deliver(model.because(*pair), f"{title}: the items that add most to its score")
        return
    answer = model.predict(*pair).iloc[0]
    title += f": {answer['prediction']:.4f} ({answer['source']})"
    options.deliver(model.explain(*pair), title)
    if len(reasons := model.because(*pair)):
        print_frame(reasons, "\nThe user's own items that add most to the ranker's score")
