"""Defines one measurement beside its baseline, and the table that they make."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from megusta_training.evaluation.bootstrap import Statistic

HEADER = "| benchmark | work | unit | megusta | baseline, in the same run | its figure | ratio | goal |"
RULE = "|---|---|---|--:|---|--:|--:|---|"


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

    def line(self, benchmark: str) -> str:
        ratio, goal = self.ours / self.theirs, ""
        if self.at_least is not None:
            goal = f"≥ {self.at_least:g}: {'met' if ratio >= self.at_least else '**missed**'}"
        if self.at_most is not None:
            goal = f"≤ {self.at_most:g}: {'met' if ratio <= self.at_most else '**missed**'}"
        cells = self.work, self.unit, figure(self.ours), self.baseline, figure(self.theirs), f"{ratio:.3g}"
        return f"| {' | '.join([benchmark, *cells, goal])} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.4g}"


def markdown(rows: list[Row], benchmark: str = "") -> str:
    return "\n".join([HEADER, RULE, *(row.line(benchmark) for row in rows)])


def write_into(page: Path, benchmark: str, rows: list[Row], order: list[str]) -> None:
    """Replaces one benchmark's rows in the page's table, which holds those of `order`."""
    before, _, rest = page.read_text().partition(f"{HEADER}\n{RULE}\n")
    table, _, after = f"\n{rest}".partition("\n\n")
    lines = [line for line in table.splitlines() if line and line.split()[1] != benchmark]
    lines += [row.line(benchmark) for row in rows]
    lines.sort(key=lambda line: order.index(line.split()[1]))
    page.write_text("\n".join([before + HEADER, RULE, *lines, "", after]))
