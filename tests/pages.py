"""Run a page of the docs as it is written."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks_of(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```(\w+)\n(.*?)```", text, flags=re.DOTALL)


def run_page(page, cli):
    """Returns what each command printed."""
    printed = []
    for language, block in blocks_of(page):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            status, out, err = cli(*arguments)
            assert (program, status) == ("peerage", 0), err
            printed.append(out)
    return printed
