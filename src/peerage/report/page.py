"""Write the report: one self-contained page, its tables and its figures."""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context

from peerage.core.ownership import replacing_all
from peerage.data.io.writing import write_table
from peerage.evaluation.records import settings_text
from peerage.evaluation.summary import Summary
from peerage.report import tables
from peerage.report.contents import CONTENTS, checksums
from peerage.report.drawing import STYLE, Picture
from peerage.report.figures import pictures_of, swept_splits
from peerage.report.latex import latex_of
from peerage.report.significance import LEVEL, RESAMPLES
from peerage.report.standings import Standing


def write_report(
    summary: Summary,
    ranked: Sequence[Standing],
    not_ranked: Sequence[tuple[Path, str]],
    folder: Path,
    figure_format: str,
) -> None:
    """Write a whole report, replacing any earlier one, or change nothing."""
    with replacing_all(folder, CONTENTS) as scratch, rc_context(STYLE):  # type: ignore[arg-type]
        gallery = _Gallery(scratch / "figures", figure_format)
        across = gallery.add(swept_splits([run for run in summary.runs if "mae" in run.metrics]))
        sections, drawn = [], set[Path]()
        for standing in ranked:
            # A study across splits is told by its curves, so only its first split is drawn in full.
            settings = standing.runs[0].metrics["split_settings"]
            brief = bool(across) and bool(settings.get("keep") or settings.get("drop_last_months"))
            sections.append(
                _section(standing, gallery.add([] if brief else pictures_of(standing, drawn)))
            )
            drawn |= {run.folder for run in standing.runs}
        for_paper = (s[name] for s in sections for name in ("leaders", "groups") if s[name])
        lists = (cells for section in sections for cells in section["lists"])
        (scratch / "table.tex").write_text(latex_of([*for_paper, *lists]), encoding="utf-8")
        write_table(summary.table, scratch / "summary.csv")
        templates = Environment(loader=PackageLoader("peerage.report", "."), autoescape=True)
        page = templates.get_template("report.html").render(
            sections=sections,
            across=across,
            summary=summary,
            not_ranked=not_ranked,
            checksums=checksums(scratch),
            level=LEVEL,
            resamples=RESAMPLES,
        )
        (scratch / "report.html").write_text(page, encoding="utf-8")


class _Gallery:
    def __init__(self, folder: Path, file_format: str) -> None:
        self._folder, self._format, self._count = folder, file_format, 0
        folder.mkdir()

    def add(self, pictures: Iterable[Picture]) -> list[dict[str, str]]:
        """Save each as a file, and return what the page needs to embed it."""
        embedded = []
        for caption, figure in pictures:
            self._count += 1
            words = "-".join(re.findall(r"[a-z0-9]+", caption.lower()))[:60]
            path, svg = self._folder / f"{self._count:03}-{words}.{self._format}", io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            if self._format == "svg":
                path.write_bytes(svg.getvalue())
            else:
                figure.savefig(path)
            data = base64.b64encode(svg.getvalue()).decode()
            embedded.append({"caption": caption, "data": data, "file": path.name})
        return embedded


def _section(standing: Standing, figures: list[dict[str, str]]) -> dict[str, Any]:
    everyone = range(len(standing.entries))
    cutoffs = tables.cutoffs_of(standing) if standing.measure.of_lists else []
    tuned = (run for run in standing.runs if len(run.metrics.get("chosen", ())) > 1)
    return {
        "standing": standing,
        "density": standing.runs[0].mean_detail("density"),
        "leaders": tables.main_table(standing, standing.leaders),
        "everyone": tables.main_table(standing, everyone)
        if len(standing.leaders) < len(everyone)
        else None,
        "groups": tables.groups_table(standing),
        "lists": [tables.list_table(standing, cutoff) for cutoff in cutoffs],
        "measures": None if cutoffs else tables.every_measure(standing),
        "chosen": [(run.label, map(settings_text, run.metrics["chosen"])) for run in tuned],
        "figures": figures,
    }
