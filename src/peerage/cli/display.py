"""Tables for the terminal. Users' text is never read as markup."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

HEADINGS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "ndcg_at_10": "nDCG@10 (ranker)",
    "fit_seconds": "fit s",
    "predict_seconds": "predict s",
    "rank_seconds": "rank s",
}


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


def print_scores(labels: Sequence[str], rows: Sequence[Mapping[str, Any]], title: str = "") -> None:
    """Each row's labels, then whichever of the headline scores the rows have."""
    names = [name for name in HEADINGS if any(_is_number(row.get(name)) for row in rows)]
    cells = (
        [*(row[label] for label in labels), *(_score(row, name) for name in names)] for row in rows
    )
    shared = " (shared)" * any(row.get("runs_sharing_time", 1) > 1 for row in rows)
    headings = (HEADINGS[name] + shared * name.endswith("seconds") for name in names)
    print_table([*labels, *headings], cells, title)


def print_lists(
    means: Mapping[str, float], method: str, ranker: str | None, cutoff: int, *, sampled: bool
) -> None:
    """A run's list figures beside its baselines', and for known and new users where both occur."""
    orders = {f"{method}, by predicted rating" if ranker is None else method: ""}
    if f"ranker_ndcg_at_{cutoff}" in means:
        orders = {f"{method} on {ranker}'s candidates": "", f"{ranker} alone": "ranker_"}
    orders |= {"most popular": "popular_"}
    rows, names = [], ("ndcg", "precision", "recall", "coverage")
    kinds = [kind for kind in ("known", "new") if means.get(f"{kind}_users")]
    for order, prefix in orders.items():
        labels = {prefix: order}
        if len(kinds) > 1:
            labels |= {f"{prefix}{k}_": f"  {means[f'{k}_users']:,.0f} {k} users" for k in kinds}
        for start, label in labels.items():
            rows.append([label, *(_figure(n, means.get(f"{start}{n}_at_{cutoff}")) for n in names)])
    users = (
        f"{means['ranked_users']:,.0f} {'new ' * (kinds == ['new'])}users with a relevant test item"
    )
    users = f"a sample of {users} (ranked_users=all takes everyone)" if sampled else users
    print_table(["order", "nDCG", *names[1:]], rows, f"\nTop-{cutoff} lists, for {users}")


def _score(row: Mapping[str, Any], name: str) -> str:
    """A list's figure is as much its ranker's as its method's, so it names the ranker."""
    figure = _figure(name, row.get(name))
    return f"{figure} ({row['ranker'] or 'none'})" if figure and name == "ndcg_at_10" else figure


def _is_number(value: Any) -> bool:
    return isinstance(value, float) and value == value


def _figure(name: str, value: Any) -> str:
    return f"{value:.{2 if name.endswith('seconds') else 4}f}" if _is_number(value) else ""
