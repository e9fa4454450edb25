"""Defines one measurement beside its baseline, and the table that they make."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from megusta_training.evaluation.bootstrap import Statistic

HEADER = "| benchmark | work | unit | megusta | baseline, in the same run | its figure | ratio | goal |"
RULE = "|---|---|---|--:|---|--:|--:|---|"
FEWEST_IN_OWN_TABLE = 3
GOAL = "the goal"  # the baseline of a row that has no rival


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline: str
    theirs: float
    unit: str
    at_least: float | None = None  # the goal for the ratio
    at_most: float | None = None

    @classmethod
    def of_lead(cls, work: str, ours: "Statistic", rival: str, theirs: "Statistic", unit: str) -> Self:
        """Compares two metrics on the same units, with the paired interval of the lead."""
        low, high = ours.interval(minus=theirs) or (math.nan, math.nan)
        baseline = f"{rival} (the lead's 95% interval: {low:+.3f} to {high:+.3f})"
        return cls(work, ours.value or math.nan, baseline, theirs.value or math.nan, unit)

    @property
    def ratio(self) -> str:
        return f"{self.ours / self.theirs:.3g}"

    def line(self, benchmark: str) -> str:
        ratio, goal = self.ours / self.theirs, ""
        if self.at_least is not None:
            goal = f"≥ {self.at_least:g}: {'met' if ratio >= self.at_least else '**missed**'}"
        if self.at_most is not None:
            goal = f"≤ {self.at_most:g}: {'met' if ratio <= self.at_most else '**missed**'}"
        cells = self.work, self.unit, figure(self.ours), self.baseline, figure(self.theirs), self.ratio
        return f"| {' | '.join([benchmark, *cells, goal])} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.4g}"


def markdown(rows: list[Row], benchmark: str = "") -> str:
    return "\n".join([HEADER, RULE, *(row.line(benchmark) for row in rows)])


def write_into(page: Path, benchmark: str, rows: list[Row]) -> None:
    """Replaces the tables that follow the benchmark's comment in the page. The goals are left out."""
    before, comment, rest = page.read_text().partition(f"<!--{benchmark}-->\n")
    if not comment:
        raise ValueError(f"{page} has no place for the figures of {benchmark}.")
    after = re.sub(r"\A(\|.*\n|\n)*", "", rest)
    page.write_text("".join([before, comment, "\n", *_tables(rows), after]))


def _tables(rows: list[Row]) -> Iterator[str]:
    """Gives the rows that share a baseline and a unit a table of their own, if they are many."""
    shared = Counter((row.baseline, row.unit) for row in rows if row.baseline != GOAL)
    for (baseline, unit), count in shared.items():
        if count >= FEWEST_IN_OWN_TABLE:
            own = (row for row in rows if (row.baseline, row.unit) == (baseline, unit))
            lines = [(row.work, figure(row.ours), figure(row.theirs), row.ratio) for row in own]
            yield _table((unit, "megusta", baseline, "ratio"), lines)
    if others := [row for row in rows if shared[row.baseline, row.unit] < FEWEST_IN_OWN_TABLE]:
        lines = [(row.work, f"{figure(row.ours)} {row.unit}", *_beside(row)) for row in others]
        yield _table(("work", "megusta", "beside", "ratio"), lines)


def _beside(row: Row) -> tuple[str, str]:
    return ("", "") if row.baseline == GOAL else (f"{row.baseline}: {figure(row.theirs)}", row.ratio)


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(cells)} |\n" for cells in (header, *lines))
    return "".join([first, "|---|--:|--:|--:|\n", *others, "\n"])
