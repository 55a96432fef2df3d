"""`peerage update`."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from pydantic import Field

from peerage.cli.options import parse_options, split_ids, split_list
from peerage.cli.saved import SavedModel, is_listed
from peerage.core.errors import PeerageError
from peerage.core.files import as_path

log = logging.getLogger(__name__)


class Options(SavedModel):
    """Add events, users and items to a saved model, or remove users, with no refit.

    peerage update model=RUN/model data=yesterday.csv items=new-products.csv
    peerage update model=RUN/model stored=true
    peerage update model=RUN/model forget=[42]
    """

    data: str | None = Field(None, description="new events: a file, a folder, a pattern or [a,b]")
    dataset: dict[str, list[str]] | None = Field(None, description="how to read them, as for train")
    stored: bool = Field(False, description="add the events that a server has stored")
    items: str | None = Field(None, description="new or changed rows of the item table")
    users: str | None = Field(None, description="new or changed rows of the user table")
    forget: str | None = Field(None, description="remove these users: an id, [a,b], or a file")
    out: str | None = Field(None, description="save to this folder, and leave the model as it is")

    def reader_options(self) -> dict[str, Any]:
        """A column may be a position, and false ignores it."""
        options: dict[str, Any] = {
            n: v if len(v) > 1 else v[0] for n, v in (self.dataset or {}).items()
        }
        for role in options.keys() & {"user", "item", "rating", "timestamp", "weight", "sheet"}:
            text = str(options[role])
            options[role] = int(text) if text.isdecimal() else text.lower() != "false" and text
        return options


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if not (options.data or options.stored or options.items or options.users or options.forget):
        raise PeerageError("give data, stored=true, items, users or forget; see --help")

    from peerage.core.runtime import Runtime
    from peerage.data.requests import read_ids
    from peerage.model.model import Model
    from peerage.model.storage import load_model, rewriting, save_model
    from peerage.serve.store import EventStore, store_path

    folder, out = as_path(options.model), as_path(options.out or options.model)
    in_place = out.resolve() == folder.resolve()
    store = (
        EventStore(store_path(folder))
        if store_path(folder).exists() and (options.stored or options.forget)
        else None
    )
    with rewriting(folder) if in_place and folder.is_dir() else nullcontext():
        runtime = Runtime(device=options.device, memory_gb=options.memory_gb)
        fitted, ranker, digest = load_model(folder, runtime, None, None)
        model = Model.around(fitted, ranker)
        if options.stored and store is None:
            log.info("No server has stored any event beside %s", folder)
        elif options.stored and store is not None:
            model.update(store.log())
        if options.data or options.items or options.users:
            data = (
                split_list(options.data)
                if options.data and is_listed(options.data)
                else options.data
            )
            model.update(data, items=options.items, users=options.users, **options.reader_options())
        if (given := options.forget) is not None:
            is_file = (
                not is_listed(given)
                and given not in fitted.train.user_ids
                and as_path(given).is_file()
            )
            users = (
                read_ids(given, fitted.train, user=None)[0]
                if is_file
                else split_ids(given, fitted.train.user_ids)
            )
            if store is not None and in_place:
                log.info("Removed %s stored event(s)", store.forget(list(users)))
            log.info("Removed %s of %s user(s) from the model", model.forget(users), len(users))
        if model.fitted is not fitted or not in_place:
            save_model(model.fitted, out, digest if in_place else None)
            log.info("Wrote %s", out)
