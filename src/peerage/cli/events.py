"""`peerage events`."""

import logging
from collections.abc import Sequence

from pydantic import Field

from peerage.cli.options import parse_options
from peerage.cli.saved import ModelOptions
from peerage.core.errors import PeerageError
from peerage.core.files import as_path

log = logging.getLogger(__name__)


class Options(ModelOptions):
    """Show or export the events that a server has stored beside a model.

    peerage events model=RUN/model out=stored.csv
    peerage events model=RUN/model all=true out=for-training.parquet
    """

    all: bool = Field(False, description="also give the events that the model holds")
    delete_before: str | None = Field(
        None, description="give nothing, and delete the stored events before this date"
    )


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)

    from peerage.data.requests import read_times
    from peerage.data.updates import with_events
    from peerage.serve.store import EventStore, store_path

    path = store_path(as_path(options.model))
    if not path.exists() and (options.delete_before or not options.all):
        raise PeerageError(f"no server has stored any event beside {options.model}")
    if options.delete_before:
        if options.out or options.all:
            raise PeerageError("delete_before goes with no other option; export the events first")
        count = EventStore(path).delete_before(read_times([options.delete_before], 1).item())
        log.info("Deleted %s stored event(s)", f"{count:,}")
        return
    if options.all:
        train = options.open().ratings
        train = with_events(train, EventStore(path).log())[0] if path.exists() else train
        events, titles = train.events, train.catalog.titles
        frame = events.to_frame()
        if train.titles_from_log and titles is not None:
            frame["title"] = titles[events.items]
    else:
        frame = EventStore(path).log().to_frame()
    options.deliver(frame.drop(columns="rating") if frame["rating"].isna().all() else frame)
