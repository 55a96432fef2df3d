"""Tables for the terminal. Users' text is never read as markup."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from peerage.model.measures import GROUPS, Measure

if TYPE_CHECKING:
    import pandas as pd

    from peerage.evaluation.records import Run

OF_RATINGS = ("mae", "rmse", "precision", "recall", "f1")
OF_LISTS = ("ndcg", "recall", "precision", "hit_rate", "coverage")
STEPS = ("fit", "predict", "rank", "list")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    # Wide enough never to cut a number or an id short; a terminal wraps instead.
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    table = Table(
        *headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for row in rows:
        table.add_row(*(_printable(str(cell)) for cell in row))
    if title:
        console.print("\n".join(map(_printable, title.split("\n"))))
    console.print(table)


def _printable(text: str) -> str:
    """A terminal would obey control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def print_frame(frame: "pd.DataFrame", title: str = "") -> None:
    def shown(name: str, value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return f"{value:g}" if name == "rating" and _is_number(value) else _figure(name, value)

    rows = (map(shown, frame.columns, row) for row in frame.itertuples(index=False))
    print_table(list(frame.columns), map(list, rows), title)


def print_run(run: "Run", cutoffs: Sequence[int], ranked_users: int | str) -> None:
    """A row for each fold; and then the lists, beside their baselines."""
    metrics = run.metrics
    rows = {str(number): fold for number, fold in enumerate(metrics["folds"])}
    rows |= {"mean": metrics} if len(rows) > 1 else {}
    shared = " (shared)" * (metrics.get("runs_sharing_time", 1) > 1)
    headings = {name: Measure.of(name).label for name in OF_RATINGS}
    headings |= {f"{step}_seconds": f"{step} s{shared}" for step in STEPS}
    columns = {"fold": list(rows)} if len(rows) > 1 else {}
    for name in (name for name in headings if name in metrics):
        columns[headings[name]] = [_figure(name, row.get(name)) for row in rows.values()]
    title = "\n{} on {dataset}, split={split}, {device}".format(run.label, **metrics)
    print_table(list(columns), zip(*columns.values(), strict=True), title)
    for number, choice in enumerate(metrics["chosen"]):
        print(f"Fold {number} chose", *(f"{name}={value}" for name, value in choice.items()))
    for group in (group for group in GROUPS if f"{group}_mae" in metrics):
        users, ratings, mae, rmse = (
            metrics[f"{group}_{n}"] for n in ("raters", "ratings", "mae", "rmse")
        )
        print(f"{users:,.0f} {group} users, {ratings:,.0f} ratings: MAE {mae:.4f}, RMSE {rmse:.4f}")
    for cutoff in cutoffs if "ranked_users" in metrics else ():
        _print_lists(run, cutoff, sampled=metrics["ranked_users"] == ranked_users)


def _print_lists(run: "Run", cutoff: int, *, sampled: bool) -> None:
    from peerage.report.entries import entries_of

    metrics, rows = run.metrics, []
    measures = [Measure.of(f"{base}_at_{cutoff}") for base in OF_LISTS]
    groups = [group for group in GROUPS if metrics.get(f"{group}_users")]
    for entry in entries_of([run], measures[0]):
        labels = {"": entry.label}
        if len(groups) > 1:
            labels |= {f"{g}_": f"  {metrics[f'{g}_users']:,.0f} {g} users" for g in groups}
        for start, label in labels.items():
            rows.append([label, *(_figure("", entry.value(start + m.name)) for m in measures)])
    kind = "new " * (groups == ["new"])
    users = f"{metrics['ranked_users']:,.0f} {kind}users with a relevant test item"
    users = f"a sample of {users} (ranked_users=all takes everyone)" if sampled else users
    print_table(["", *(m.label for m in measures)], rows, f"\nTop-{cutoff} lists, for {users}")


def _is_number(value: Any) -> bool:
    return isinstance(value, float) and value == value


def _figure(name: str, value: Any) -> str:
    return f"{value:.{2 if name.endswith('seconds') else 4}f}" if _is_number(value) else ""
