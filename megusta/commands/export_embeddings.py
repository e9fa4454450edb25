"""Defines `megusta export-embeddings`, which writes the restaurants' vectors to a Parquet file."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

import megusta
from megusta.commands.options import DatabaseOption, HomeOption
from megusta_common.progress import log

app = typer.Typer()


@app.command()
def export_embeddings(
    home: HomeOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .parquet file to write.")] = Path(
        "embeddings.parquet"
    ),
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="This version, rather than the current one.")
    ] = None,
    database: DatabaseOption = None,
) -> None:
    """Write each restaurant's embedding to a Parquet file."""
    with closing(megusta.load(home, database=database)) as recommender:
        log.info("Wrote %s restaurants to %s.", f"{recommender.export_embeddings(out, version):,}", out)
