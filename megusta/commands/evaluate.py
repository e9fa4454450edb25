"""Defines `megusta evaluate`, which reports how good a version is."""

from pathlib import Path
from typing import Annotated

import typer

import megusta
from megusta.commands.options import DatabaseOption, HomeOption
from megusta.commands.reading import with_reading_flags
from megusta_recommender.data.options import ReadOptions

app = typer.Typer()


@app.command()
@with_reading_flags
def evaluate(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="What the version was trained on.")],
    home: HomeOption,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Held-out reviews to score the published version on."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="LISTS", exists=True, help="The lists of today's system: user_id, restaurant_id, rank."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", file_okay=False, help="Where report.html and report.json go.")
    ] = Path("report"),
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The version to report on.", show_default="the current")
    ] = None,
    database: DatabaseOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Report how good a version is, beside the baselines and another version."""
    report = megusta.evaluate(
        data, home, test=test, against=against, out=out, version=version, database=database, reading=reading
    )
    typer.echo(f"{report.summary()}\nWrote {out / 'report.html'} and report.json.")
