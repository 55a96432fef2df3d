"""`option=value` arguments for the commands that compose no config. Values stay as typed."""

import re
from collections.abc import Container, Sequence
from typing import Any, TypeVar

from peerage.core.errors import PeerageError
from peerage.core.settings import Settings

Options = TypeVar("Options", bound=Settings)

# The options that take a name after a dot: how help shows that, and what a bare one lacks.
GROUPS = {
    "where": (".COLUMN", "a column, as in where.genres=Comedy"),
    "attributes": (".NAME", "a name, as in attributes.age=25"),
    "dataset": (".OPTION", "an option, as in dataset.separator=;"),
}


def parse_options(kind: type[Options], arguments: Sequence[str]) -> Options:
    """Build the options, or print the help that their class describes and exit."""
    if {"-h", "--help"} & set(arguments):
        print(_help(kind))
        raise SystemExit(0)
    values: dict[str, Any] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not equals or not value:
            raise PeerageError(f"expected option=value, not '{argument}'; see --help")
        group, dot, key = name.partition(".")
        if name in values or key in (values.get(group) or {} if dot else ()):
            raise PeerageError(f"{name} is given twice")
        if name in GROUPS and name in kind.model_fields:
            raise PeerageError(f"{name} needs {GROUPS[name][1]}")
        if dot and group in GROUPS:
            values.setdefault(group, {})[key] = split_list(unquoted(value))
        else:
            values[name] = unquoted(value)
    return kind(**values)


def unquoted(value: str) -> str:
    """Drop the inner quotes that Hydra's users put around awkward values."""
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if quoted else value


def split_list(value: str) -> list[str]:
    """One value, or several in brackets.

    >>> split_list("[a, 'b, c', Ann's]"), split_list("a,b")
    (['a', 'b, c', "Ann's"], ['a,b'])
    """
    if value.startswith("[") and value.endswith("]"):
        parts = re.findall(r"""\s*('.*?'|".*?"|[^,]*?)\s*,""", f"{value[1:-1]},")
        return list(map(unquoted, parts))
    return [value]


def split_ids(value: str, known: Container[str]) -> list[str]:
    """Like `split_list`, but a known id such as [REC] is one value."""
    return [value] if value in known else split_list(value)


def _help(kind: type[Settings]) -> str:
    lines = [line.removeprefix("    ") for line in (kind.__doc__ or "").strip().splitlines()]
    lines += ["", "Options:"]
    # A command's own options come before those that it inherits, but for the required ones.
    own = kind.__annotations__
    fields = kind.model_fields.items()
    for name, field in sorted(fields, key=lambda f: (not f[1].is_required(), f[0] not in own)):
        shown = not field.is_required() and field.default is not None
        name += GROUPS.get(name, [""])[0]
        default = f" (default: {str(field.default).lower()})" if shown else ""
        lines.append(f"  {name:<17}{field.description}{default}")
    return "\n".join(lines)
