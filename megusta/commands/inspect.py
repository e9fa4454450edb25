"""Defines `megusta inspect`, which shows what a photo encoder responds to."""

from pathlib import Path
from typing import Annotated

import typer

from megusta.commands.options import DatabaseOption
from megusta_common.errors import MegustaError
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.inspection.settings import SMALLEST_SIZE, InspectSettings

app = typer.Typer()

FINETUNING, HEAT = "Fine-tuning on a folder", "A heat map, with --home"
DEFAULTS = FinetuningSettings()

EncoderOption = Annotated[
    str | None,
    typer.Option(help="The pretrained network.", show_default="resnet50", rich_help_panel=FINETUNING),
]
BlocksOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=10,
        help="How many of its last blocks to train.",
        show_default=str(DEFAULTS.blocks),
        rich_help_panel=FINETUNING,
    ),
]
EpochsOption = Annotated[
    int | None,
    typer.Option(min=1, help="At most.", show_default=str(DEFAULTS.epochs), rich_help_panel=FINETUNING),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31)]


def finetuning_settings(blocks: int | None, epochs: int | None) -> FinetuningSettings:
    return FinetuningSettings(blocks=blocks or DEFAULTS.blocks, epochs=epochs or DEFAULTS.epochs)


@app.command()
def inspect(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="Photos to fine-tune on, a subfolder a class.",
        ),
    ] = None,
    home: Annotated[str | None, typer.Option(help="Instead, inspect the encoder of a version here.")] = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The version to inspect.", show_default="the current")
    ] = None,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The page to write.")] = Path("inspection.html"),
    layer: Annotated[
        list[str] | None, typer.Option(help="Repeat as needed.", show_default="the last four blocks")
    ] = None,
    channel: Annotated[
        list[int] | None,
        typer.Option(min=0, help="A channel of each layer. Repeat as needed.", show_default="a sample"),
    ] = None,
    sample: Annotated[
        int, typer.Option(min=0, help="How many random channels of each layer.")
    ] = InspectSettings.sample,
    size: Annotated[
        int, typer.Option(min=SMALLEST_SIZE, max=512, help="The side of each picture, in pixels.")
    ] = InspectSettings.size,
    steps: Annotated[int, typer.Option(min=1, help="Adam's steps for each picture.")] = InspectSettings.steps,
    seed: SeedOption = 0,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Whose score.", rich_help_panel=HEAT)] = None,
    photo: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The photo to map.", rich_help_panel=HEAT)
    ] = None,
    restaurant: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Where it was taken.", show_default="their best", rich_help_panel=HEAT
        ),
    ] = None,
    encoder: EncoderOption = None,
    blocks: BlocksOption = None,
    epochs: EpochsOption = None,
    database: DatabaseOption = None,
) -> None:
    """See what a photo model's channels respond to, and what fine-tuning changed."""
    from megusta_recommender.registry.locations import open_home
    from megusta_training.inspection.pipeline import HeatMapRequest, inspect_folder, inspect_version

    settings = InspectSettings(layer or (), channel or (), sample, size, steps, seed)
    if folder and not home:
        if version or user or photo or restaurant:
            raise MegustaError("--version, --user, --photo and --restaurant go with --home, not a FOLDER.")
        headline = inspect_folder(
            folder, encoder or "resnet50", finetuning_settings(blocks, epochs), out, settings
        )
    elif home and not folder:
        if encoder or blocks or epochs:
            raise MegustaError("--encoder, --blocks and --epochs go with a FOLDER, not --home.")
        heat_map = HeatMapRequest(user, photo, restaurant) if user and photo else None
        if (user or photo or restaurant) and not heat_map:
            raise MegustaError("A heat map needs both --user and --photo.")
        headline = inspect_version(open_home(home, database), version, heat_map, out, settings)
    else:
        raise MegustaError("Give either a FOLDER of labelled photos or --home.")
    typer.echo(f"{headline}.\nWrote {out}.")
