"""A report's files, and how to tell them from the user's own."""

import re
from pathlib import Path

from peerage.core.files import file_digest
from peerage.core.ownership import IsOurs, names_in

PAGE = "report.html"
FIGURE_NAME = r"\d{3}-[a-z0-9-]*\.(svg|pdf)"


def checksums(folder: Path) -> str:
    """The page lists these for the files beside it, since people edit a table or a figure."""
    return " ".join(file_digest(path)[:16] for path in sorted(folder.rglob("*")) if path.is_file())


def _is_unedited(path: Path, page: Path) -> bool:
    head = page.read_bytes() if page.exists() else b""
    listed = re.search(rb'<meta name="checksums" content="([^"]*)"', head)
    return not listed or file_digest(path)[:16].encode() in listed[1]


def _are_figures(folder: Path) -> bool:
    return all(
        re.fullmatch(FIGURE_NAME, name) and _is_unedited(folder / name, folder.with_name(PAGE))
        for name in names_in(folder)
    )


def _is_table(path: Path) -> bool:
    ours = re.search(b"^% Tables from peerage|& p against the best &", path.read_bytes())
    return bool(ours) and _is_unedited(path, path.with_name(PAGE))


def _is_summary(path: Path) -> bool:
    return path.read_bytes().startswith(b"run,method,dataset,split,format,") and _is_unedited(
        path, path.with_name(PAGE)
    )


def _is_page(path: Path) -> bool:
    return b"<title>peerage report</title>" in path.read_bytes()


CONTENTS: dict[str, IsOurs] = {
    "figures": _are_figures,
    "table.tex": _is_table,
    "summary.csv": _is_summary,
    PAGE: _is_page,
}
