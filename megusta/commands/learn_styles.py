"""Defines `megusta learn-styles`, which trains the recogniser that `stylize` can use."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from megusta.commands.inspect import (
    BlocksOption,
    EncoderOption,
    EpochsOption,
    SeedOption,
    finetuning_settings,
)

app = typer.Typer()


@app.command()
def learn_styles(
    paintings: Annotated[
        Path,
        typer.Argument(metavar="PAINTINGS", exists=True, file_okay=False, help="A subfolder for each style."),
    ],
    out: Annotated[Path, typer.Option(metavar="FOLDER", file_okay=False, help="Where the recogniser goes.")],
    encoder: EncoderOption = None,
    blocks: BlocksOption = None,
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
) -> None:
    """Fine-tune the style recogniser for `stylize --recogniser`, and test it on unseen paintings."""
    from megusta_training.style_transfer import recogniser

    predictions = recogniser.learn_styles(
        paintings, out, encoder or "resnet50", finetuning_settings(blocks, epochs), seed
    )
    right = sum(prediction.style == prediction.predicted for prediction in predictions)
    typer.echo(f"It named the style of {right} of {len(predictions)} paintings that it never saw.")
    for (style, predicted), count in sorted(Counter(predictions).items()):
        typer.echo(f"  {count} × {style}" + (f", taken for {predicted}" if predicted != style else ""))
    typer.echo(f"Wrote {out}.")
