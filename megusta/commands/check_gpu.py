"""Defines `megusta check-gpu`."""

from collections import Counter
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def check_gpu(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="ranker, embedding, finetuning, autoencoder, pixels or index.",
            show_default="all",
        ),
    ] = None,
    encoder: Annotated[str, typer.Option(help="siglip, resnet50, inception_v3 or dinov2.")] = "siglip",
) -> None:
    """Check all that runs on a GPU against the CPU's answers, and time both."""
    from megusta_training.encoders import check_pretrained
    from megusta_training.gpu_check.comparison import CHECKS, check_paths

    check_pretrained(encoder)
    outcomes: Counter[str] = Counter()
    for result in check_paths(paths or list(CHECKS), encoder):
        typer.echo(result)
        outcomes[result.outcome] += 1
    typer.echo(f"{outcomes['agrees']} of {outcomes.total()} paths ran on a GPU and agree with the CPU.")
    if outcomes["differs"] or outcomes["failed"]:
        raise typer.Exit(1)
