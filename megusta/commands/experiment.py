"""Defines `megusta experiment`, which trains and compares a grid of settings."""

from pathlib import Path
from typing import Annotated

import typer

import megusta
from megusta.commands.options import RayOption
from megusta.commands.reading import with_reading_flags
from megusta_recommender.data.options import ReadOptions

app = typer.Typer()

INCOMPLETE = 3  # the exit code; 1 is an error, and 2 a wrong command line


@app.command()
@with_reading_flags
def experiment(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The grid, in TOML; or 'thesis' for Blanco Mallo's.")
    ],
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[DATA]...", help="The first chooses; the winner is trained again on any others."
        ),
    ] = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", exists=True, help="Held-out reviews to report on. Repeat it for each DATA."
        ),
    ] = None,
    out: Annotated[
        Path,
        typer.Option(metavar="FOLDER", file_okay=False, help="Where the trials and the report are kept."),
    ] = Path("experiment"),
    plan: Annotated[
        bool, typer.Option("--plan", help="Check FILE and count its trials; train none.")
    ] = False,
    ray: RayOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Train a grid of settings, choose on validation, and compare them on test.

    Run it again to resume. Exits with 3, after writing the report, if a trial failed.
    """
    if plan:
        from megusta_training.experiments.grid import Grid

        grid = Grid.read(file)
        typer.echo(grid.plan(len(data or grid.data)))
        return
    report = megusta.experiment(file, *(data or ()), test=test, out=out, ray=ray, reading=reading)
    typer.echo(f"{report.summary()}\nWrote {out / 'report.html'}, report.json and winner.toml.")
    if report.failures:
        raise typer.Exit(INCOMPLETE)
