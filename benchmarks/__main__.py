"""Runs the benchmarks of speed and size, writes them into the docs, and prints them with their goals.

This is `make bench`. The trials of quality fit many peers and take hours, so each runs only when it is named.
"""

import importlib
import logging
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.homes import data_sets
from benchmarks.table import HEADER, RULE, markdown, write_into
from megusta_common.progress import log

SPEED = [
    "routes",
    "serving",
    "interfaces",
    "filters",
    "embed",
    "search",
    "word_search",
    "training",
    "reading",
    "scale",
]
NAMES = [
    *SPEED,
    "quality",
    "next_visit",
    "feedback",
    "feed",
    "cold_start",
    "sources",
    "approaches",
    "stylize",
    "inspect",
]
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def main(
    data: Annotated[
        Path, typer.Argument(exists=True, help="Holds NAME/train folders, each with NAME/test.csv.")
    ],
    only: Annotated[
        list[str] | None, typer.Option(help=f"Some of: {', '.join(NAMES)}. Repeat as needed.")
    ] = None,
) -> None:
    if unknown := set(only or []) - set(NAMES):
        raise typer.BadParameter(f"there is no benchmark {unknown.pop()!r}", param_hint="--only")
    if not data_sets(data):
        raise typer.BadParameter(f"{data} holds no NAME/train with a NAME/test.csv", param_hint="DATA")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    lines = [HEADER, RULE]
    for name in only or SPEED:
        log.info("Running %s.", name)
        rows = importlib.import_module(f"benchmarks.{name}").run(data.absolute())
        log.info("%s", markdown(rows, name))
        lines += [row.line(name) for row in rows]
        if name in SPEED and rows:
            write_into(PAGE, name, rows)
    print(*lines, sep="\n")


if __name__ == "__main__":
    typer.run(main)
