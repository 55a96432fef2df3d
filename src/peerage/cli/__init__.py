"""The `peerage` command. Each subcommand is imported when it is called, so help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import peerage
from peerage.core.errors import PeerageError

COMMANDS = {
    "train": "fit a method, measure it on test ratings, and save the run",
    "recommend": "list the best items for all users, some users, or a new person",
    "predict": "predict the ratings of a file of (user, item) pairs",
    "explain": "show who and what is behind one prediction",
    "similar": "list the items like an item, or the users like a user",
    "update": "add new events, users and items to a saved model, with no refit",
    "serve": "answer requests for lists over HTTP",
    "events": "export the events that a server has stored",
    "evaluate": "compare finished runs in one table",
    "split": "write the folds as files, for another tool to learn from",
}
USAGE_ERROR, INTERRUPTED = 2, 130
OBJECTS_PER_COLLECTION = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input ends in one line on stderr, and a non-zero status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows takes one code page, which may lack a title's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if command == "--version":
        print(f"peerage {peerage.__version__}")
        return 0
    show_notices()
    _collect_less_often()
    try:
        if command not in COMMANDS:
            raise PeerageError(f"unknown command '{command}'; try {', '.join(COMMANDS)}")
        import_module(f"peerage.cli.{command}").main(options)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (PeerageError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0


def _collect_less_often() -> None:
    """The libraries make many lasting objects, and scanning those again and again takes seconds."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
    return (
        "peerage predicts ratings and recommends items by learning whose opinions count.\n\n"
        f"Usage: peerage COMMAND [option=value ...]\n\n{commands}\n\n"
        "Start with:  peerage train method=pga dataset=movielens_sample\n"
        "Options:     peerage COMMAND --help"
    )


def show_notices() -> None:
    """Send the package's log to stderr."""
    log = logging.getLogger("peerage")
    handler, warned = logging.StreamHandler(sys.stderr), set()

    def is_news(record: logging.LogRecord) -> bool:
        """Every fold would repeat the same warning."""
        repeated = record.levelno == logging.WARNING and record.getMessage() in warned
        warned.add(record.getMessage())
        return not repeated

    handler.addFilter(is_news)
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
