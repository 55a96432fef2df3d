"""Rank the runs that share data and a split, and say in words what the ranking shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from peerage.core.errors import PeerageError
from peerage.evaluation.records import Run
from peerage.evaluation.summary import Summary
from peerage.model.measures import USUAL_OF_LISTS, USUAL_OF_RATINGS, Measure
from peerage.report.entries import Entry, entries_of
from peerage.report.significance import LEVEL, Verdict, significance


@dataclass(frozen=True)
class Standing:
    measure: Measure
    entries: list[Entry]  # Best first.
    baseline: (
        int | None
    )  # The place of the one that the others are tested against, if not the best.

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries if not entry.prefix]

    @property
    def title(self) -> str:
        return f"{'Lists' if self.measure.of_lists else 'Ratings'}: {self.runs[0].conditions}"

    @cached_property
    def leaders(self) -> list[int]:
        """The places of the best run of each method or variant, and of the baseline."""
        firsts = {entry.series: n for n, entry in reversed(list(enumerate(self.entries)))}
        return sorted({*firsts.values(), self.baseline or 0})

    @cached_property
    def verdict(self) -> Verdict:
        return self.verdict_by(self.measure)

    def verdict_by(self, measure: Measure) -> Verdict:
        """NaN for an entry that has no scores by user."""
        totals = [entry.totals(measure) for entry in self.entries]
        found = {place: own for place, own in enumerate(totals) if own is not None}
        results, against = np.full((3, len(totals)), np.nan), self.baseline or 0
        if found:
            table, places = pd.concat(found, axis=1).fillna(0), list(found)
            sums, counts = (
                table.xs(name, axis=1, level=1).to_numpy().T for name in ("total", "count")
            )
            reference = places.index(against) if against in found else 0
            results[:, places] = significance(
                sums, counts, reference, is_best=self.baseline is None
            )
            results[2] *= 1 if against in found else np.nan
        results[:2] **= 0.5 if measure.base == "rmse" else 1
        return Verdict(*results)

    @property
    def answer(self) -> str:
        best, name, p = self.entries[0], self.measure.name, self.verdict.p
        extreme = "lowest" if self.measure.sign > 0 else "highest"
        text = f"{best.label} has the {extreme} {self.measure.label}, {best.value(name):.4f}."
        others = [place for place in self.leaders if place != (self.baseline or 0)]
        if not others or np.isnan(p[others]).any():
            return text
        if self.baseline is not None:
            better = [place for place in others if place < self.baseline and p[place] <= LEVEL]
            verb = "are" if len(better) > 1 else "is"
            baseline = self.entries[self.baseline].label
            names = self._named(better) or "None"
            return f"{text} {names} {verb} significantly better than {baseline}."
        if close := [place for place in others if p[place] > LEVEL]:
            return f"{text} Its lead is not significant over {self._named(close)}."
        second = self.entries[others[0]]
        gap = abs((best.value(name) or 0) / (second.value(name) or np.nan) - 1)
        side = "under" if self.measure.sign > 0 else "over"
        return (
            f"{text} It is {gap:.1%} {side} {second.label}, and its lead over each is significant."
        )

    @property
    def caveat(self) -> str:
        rivals = sum(not e.prefix and e.method == self.entries[0].method for e in self.entries)
        if rivals <= 1:
            return ""
        return (
            f"The winner is the best of {rivals} runs of its method, picked by their test scores, "
            "so its figure is optimistic. Use +tune to choose settings on validation data."
        )

    def _named(self, places: Sequence[int]) -> str:
        named = "; ".join(self.entries[place].label for place in places[:3])
        return named + f"; and {len(places) - 3} more" * (len(places) > 3)


def standings(summary: Summary, metric: str | None, baseline: str | None) -> list[Standing]:
    """By `metric` first, and then by the usual measure of the other task."""
    measures = [USUAL_OF_RATINGS, USUAL_OF_LISTS]
    if metric is not None:
        _require_measured(summary, wanted := Measure.of(metric))
        measures = [wanted, *(each for each in measures if each.of_lists != wanted.of_lists)]
    found = []
    for measure in measures:
        for runs in summary.comparable(measure):
            entries = entries_of(runs, measure)
            found.append(Standing(measure, entries, _place_of(baseline, entries)))
    if baseline is not None and all(standing.baseline is None for standing in found):
        names = dict.fromkeys(entry.method for standing in found for entry in standing.entries)
        raise PeerageError(
            f"baseline={baseline} is no run's method, label or folder; try {', '.join(names)}"
        )
    return found


def _require_measured(summary: Summary, measure: Measure) -> None:
    if not any(type(run.metrics.get(measure.name)) in (int, float) for run in summary.runs):
        Measure.checked(measure.name)
        hint = f"; train with ranking=true cutoffs=[{measure.cutoff}]" * measure.of_lists
        raise PeerageError(f"no run has measured {measure.name}{hint}")


def _place_of(baseline: str | None, entries: Sequence[Entry]) -> int | None:
    """The best entry that has this method, label or folder."""
    for place, entry in enumerate(entries if baseline else ()):
        names = (entry.method, entry.label, *(() if entry.prefix else [entry.run.label]))
        in_folder = not entry.prefix and entry.run.folder.resolve() == Path(str(baseline)).resolve()
        if in_folder or str(baseline).casefold() in map(str.casefold, names):
            return place
    return None
