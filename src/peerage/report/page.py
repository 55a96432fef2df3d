"""Write the report: one self-contained page, its tables and its figures."""

import base64
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context

from peerage.core.ownership import replacing_all
from peerage.data.io.writing import write_table
from peerage.evaluation.records import Run
from peerage.evaluation.summary import Summary
from peerage.report.contents import CONTENTS, checksums
from peerage.report.figures import STYLE, Picture, pictures_of, swept_splits
from peerage.report.significance import LEVEL, RESAMPLES
from peerage.report.standings import METRIC_NAMES, Standing, standings

NOT_MEASURES = ("format", "seed", "threads", "ranks", "ratings", "runs_sharing_time")


def write_report(summary: Summary, folder: Path, metric: str, figure_format: str) -> None:
    """Write a whole report, replacing any earlier one, or change nothing."""
    ranked = standings(summary, metric)
    with replacing_all(folder, CONTENTS) as scratch, rc_context(STYLE):  # type: ignore[arg-type]
        gallery = _Gallery(scratch / "figures", figure_format)
        across = gallery.add(swept_splits([run for each in ranked for run in each.runs]))
        sections = []
        for standing in ranked:
            # A study across splits is told by its curves, so only its first split is drawn in full.
            settings = standing.runs[0].metrics["split_settings"]
            brief = bool(across) and bool(settings.get("keep") or settings.get("drop_last_months"))
            sections.append(_section(standing, gallery.add([] if brief else pictures_of(standing))))
        (scratch / "table.tex").write_text("\n".join(map(_latex, ranked)), encoding="utf-8")
        write_table(summary.table, scratch / "summary.csv")
        templates = Environment(loader=PackageLoader("peerage.report", "."), autoescape=True)
        page = templates.get_template("report.html").render(
            sections=sections,
            across=across,
            summary=summary,
            lists=[
                (runs[0].conditions, _list_cells(runs)) for runs in summary.with_rankers(metric)
            ],
            untested=summary.untested(metric),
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


def _cells(standing: Standing, table: pd.DataFrame) -> pd.DataFrame:
    def shown(name: str, form: str) -> Sequence[str]:
        return ["" if pd.isna(value) else format(value, form) for value in table[name]]

    metric, other = standing.metric, "rmse" if standing.metric == "mae" else "mae"
    bounds = zip(shown("low", ".4f"), shown("high", ".4f"), strict=True)
    cells = {
        "rank": shown("rank", "d"),
        "method": list(table["label"]),
        METRIC_NAMES[metric]: shown(metric, ".4f"),
        "95% interval": [f"{low} to {high}" if low else "" for low, high in bounds],
        "p against the best": ["<0.001" if p == "0.000" else p for p in shown("p", ".3f")],
        METRIC_NAMES[other]: shown(other, ".4f"),
        "F1": shown("f1", ".4f"),
        **({"nDCG@10 (ranker)": _with_rankers(table)} if "ndcg_at_10" in table else {}),
        "seconds": [
            seconds + " shared" * bool(sharing > 1)
            for seconds, sharing in zip(
                shown("seconds", ".2f"), table["runs_sharing_time"], strict=True
            )
        ],
        "peak GB": shown("peak_gb", ".2f"),
    }
    return pd.DataFrame(cells)


def _with_rankers(table: pd.DataFrame) -> list[str]:
    figures = zip(table["ndcg_at_10"], table["ranker"].fillna("none"), strict=True)
    return ["" if pd.isna(ndcg) else f"{ndcg:.4f} ({ranker})" for ndcg, ranker in figures]


def _list_cells(runs: Sequence[Run]) -> pd.DataFrame:
    table = pd.DataFrame(run.metrics for run in runs)
    cells = {
        "rank": table.index + 1,
        "method": [run.label for run in runs],
        "nDCG@10 (ranker)": _with_rankers(table),
    }
    for name in ("precision", "recall", "coverage"):
        cells[f"{name}@10"] = table[f"{name}_at_10"].map("{:.4f}".format)
    return pd.DataFrame(cells)


def _section(standing: Standing, figures: list[dict[str, str]]) -> dict[str, Any]:
    leaders = standing.leaders
    names = [
        n
        for n in standing.table.select_dtypes("number")
        if any(n in r.metrics for r in standing.runs)
    ]
    measures = leaders.set_index("label")[[n for n in names if n not in NOT_MEASURES]].T
    measures = measures.map(lambda value: "" if pd.isna(value) else f"{value:.4f}")
    if "ndcg_at_10" in measures.index:
        rankers = leaders.set_index("label")[["ranker"]].fillna("none").T
        measures = pd.concat([rankers, measures])
    chosen = [
        (run.label, [json.dumps(choice) for choice in run.metrics["chosen"]])
        for run in standing.runs
        if run.metrics.get("chosen")
    ]
    return {
        "standing": standing,
        "density": standing.runs[0].mean_detail("density"),
        "leaders": _cells(standing, leaders),
        "everyone": _cells(standing, standing.table) if len(leaders) < len(standing.runs) else None,
        "measures": measures.rename_axis("").reset_index(),
        "chosen": chosen,
        "figures": figures,
    }


def _latex(standing: Standing) -> str:
    def escaped(text: str) -> str:
        style = pd.DataFrame([[text]]).style.format(escape="latex").hide().hide(axis=1)
        line = style.to_latex().splitlines()[1].removesuffix(r" \\")
        return line.replace("<", r"\textless{}").replace(">", r"\textgreater{}")

    cells = _cells(standing, standing.leaders).map(escaped).rename(columns=escaped)
    caption = escaped(" ".join(f"{standing.title}. {standing.caveat}".split()))
    columns = "rl" + "r" * (cells.shape[1] - 2)
    return cells.style.hide().to_latex(column_format=columns, hrules=True, caption=caption)
