"""`megusta learn-styles`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from megusta.commands.inspect import BlocksOption, EncoderOption, EpochsOption, SeedOption, tuning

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
    from megusta_training.vision import learning_styles

    answers = learning_styles.learn_styles(
        paintings, out, encoder or "resnet50", tuning(blocks, epochs), seed
    )
    right = sum(answer.style == answer.recognised for answer in answers)
    typer.echo(f"It named the style of {right} of {len(answers)} paintings that it never saw.")
    for (style, recognised), count in sorted(Counter(answers).items()):
        typer.echo(f"  {count} × {style}" + (f", taken for {recognised}" if recognised != style else ""))
    typer.echo(f"Wrote {out}.")
