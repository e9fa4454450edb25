"""Defines `megusta train`, which trains on DATA and publishes a version."""

from pathlib import Path
from typing import Annotated

import typer

import megusta
from megusta.commands.options import DatabaseOption, RayOption
from megusta.commands.reading import with_reading_flags
from megusta_recommender.data.options import ReadOptions

app = typer.Typer()

REFUSED = 3  # the exit code; 1 is an error, and 2 a wrong command line


@app.command()
@with_reading_flags
def train(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder with reviews.csv, or that file alone.")
    ],
    home: Annotated[
        str,
        typer.Option(
            envvar="MEGUSTA_HOME",
            metavar="HOME",
            help="Where models are kept: a folder, or s3://BUCKET/PREFIX.",
        ),
    ],
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="What turns photos into vectors.",
            show_default="the one that HOME has, or siglip",
        ),
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Train the encoder's last blocks on the likes too.")
    ] = False,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="'thesis': ids and photos alone, without signals.")
    ] = None,
    no_photos: Annotated[bool, typer.Option("--no-photos", help="Leave the photos out.")] = False,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in TOML.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same model.")] = None,
    no_promote: Annotated[
        bool, typer.Option("--no-promote", help="Stage the version; keep the current one.")
    ] = False,
    ray: RayOption = None,
    database: DatabaseOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Train on DATA and publish a new version into HOME.

    Exits with 3, leaving it staged, if it should not replace the current version.
    """
    outcome = megusta.train(
        data,
        home,
        config=config,
        promote=not no_promote,
        database=database,
        reading=reading,
        ray=ray,
        preset=preset,
        encoder=encoder,
        fine_tune=fine_tune or None,
        use_photos=False if no_photos else None,
        seed=seed,
    )
    if outcome.refusals and not no_promote:
        raise typer.Exit(REFUSED)
