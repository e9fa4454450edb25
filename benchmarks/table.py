"""One measurement beside its baseline, and the table that they make."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    baseline: str
    theirs: float
    unit: str


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.4g}"


def markdown(rows: list[Row]) -> str:
    lines = ["| work | unit | megusta | baseline | its figure | ratio |", "|---|---|--:|---|--:|--:|"]
    lines += [
        f"| {row.work} | {row.unit} | {figure(row.ours)} | {row.baseline} | {figure(row.theirs)} "
        f"| {row.ours / row.theirs:.3g} |"
        for row in rows
    ]
    return "\n".join(lines)
