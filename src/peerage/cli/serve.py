"""`peerage serve`."""

from collections.abc import Sequence
from importlib.util import find_spec

from pydantic import Field, PositiveInt

from peerage.cli.options import parse_options
from peerage.cli.saved import SavedModel
from peerage.core.errors import PeerageError
from peerage.core.files import as_path


class Options(SavedModel):
    """Answer requests for lists over HTTP, and store the events that are posted.

    peerage serve model=RUN/model port=8000
    """

    host: str = Field("127.0.0.1", description="any but a loopback address needs PEERAGE_API_KEY")
    port: int = Field(8000, ge=1, lt=2**16, description="the port to listen on")
    workers: PositiveInt = Field(1, description="processes, each with its own copy of the model")
    queue: PositiveInt = Field(256, description="requests of one kind that may wait; more get 503")


def main(arguments: Sequence[str]) -> None:
    options = parse_options(Options, arguments)
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise PeerageError('the server needs the extra `serve`; in a clone: pip install ".[serve]"')

    from peerage.serve.launch import Server

    Server(**options.model_dump())._replace(model=str(as_path(options.model))).run()
