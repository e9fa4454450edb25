"""`make bench`: runs the benchmarks on a folder of data sets and prints one table."""

import importlib
import logging
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.homes import data_sets
from benchmarks.table import markdown
from megusta_embeddings.progress import log

NAMES = [
    "embed",
    "serving",
    "routes",
    "quality",
    "feedback",
    "reading",
    "scale",
    "sources",
    "approaches",
    "stylize",
    "inspect",
]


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
    rows = []
    for name in only or NAMES:
        measured = importlib.import_module(f"benchmarks.{name}").run(data.absolute())
        log.info("%s", markdown(measured))
        rows += measured
    print(markdown(rows))


if __name__ == "__main__":
    typer.run(main)
