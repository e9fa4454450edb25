"""Defines `megusta stylize`, which restyles photos, and `learn-styles`, which trains its recogniser."""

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
from megusta_common.errors import MegustaError
from megusta_training.style_transfer.settings import (
    SMALLEST_SIDE,
    STUDY_SIZE,
    Optimizer,
    Study,
    StyleSettings,
)

app = typer.Typer()


@app.command()
def stylize(
    content: Annotated[
        Path, typer.Argument(metavar="CONTENT", exists=True, help="A photo, or a folder of them.")
    ],
    out: Annotated[Path, typer.Option(help="A .jpg, .png or .webp file; for a folder, a folder.")],
    style: Annotated[
        Path | None,
        typer.Argument(metavar="STYLE", exists=True, dir_okay=False, help="The picture whose look to give."),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=SMALLEST_SIDE,
            max=2048,
            help="The longer side in pixels, at most. Time and memory grow with its square.",
            show_default=f"{StyleSettings.size}, or {STUDY_SIZE} in a study",
        ),
    ] = None,
    strength: Annotated[
        float, typer.Option(help="How much the style counts against the photo, from 0.01 to 100.")
    ] = StyleSettings.strength,
    keep_colours: Annotated[
        bool, typer.Option("--keep-colours", help="Take the brushwork but not the palette.")
    ] = False,
    optimizer: Annotated[Optimizer, typer.Option()] = StyleSettings.optimizer,
    iterations: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=5000,
            help="Take so many, all at full size.",
            show_default="coarse to fine, until the picture stops changing",
        ),
    ] = None,
    recogniser: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="From `learn-styles`. It picks one of 1,000 iterations, and plots NAME.scores.png.",
        ),
    ] = None,
    strip: Annotated[bool, typer.Option("--strip", help="Show the progress in NAME.strip.jpg.")] = False,
    study: Annotated[
        Study | None,
        typer.Option(help="Instead, rebuild one picture's content, style or texture from noise."),
    ] = None,
) -> None:
    """Give a photo, or a folder of them, the look of another picture."""
    from megusta_training.style_transfer import pipeline

    if not 0.01 <= strength <= 100:
        raise MegustaError(f"--strength must be from 0.01 to 100, not {strength}.")
    size = size or (STUDY_SIZE if study else StyleSettings.size)
    settings = StyleSettings(size, strength, keep_colours, optimizer, iterations, recogniser, strip)
    if study:
        pipeline.study(study, [content, style or content], out, settings)
    elif style:
        pipeline.stylize(content, style, out, settings)
    else:
        raise MegustaError("Name a STYLE after the CONTENT: the picture whose look to give it.")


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
    correct = sum(prediction.style == prediction.predicted for prediction in predictions)
    typer.echo(f"It named the style of {correct} of {len(predictions)} paintings that it never saw.")
    for (style, predicted), count in sorted(Counter(predictions).items()):
        typer.echo(f"  {count} × {style}" + (f", taken for {predicted}" if predicted != style else ""))
    typer.echo(f"Wrote {out}.")
