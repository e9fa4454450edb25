"""Defines `megusta check`."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from megusta.commands.reading import with_reading_flags
from megusta_recommender.data.options import ReadOptions

app = typer.Typer()


@app.command()
@with_reading_flags
def check(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A DATA folder, or the reviews file alone.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML, as for train.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Say how DATA is read, what training will cost, and what would make the model better."""
    from megusta_recommender.data.diagnostics import Cost, advice, training_warnings
    from megusta_recommender.data.reader import read_data

    needs_ratings = False
    if config:
        from megusta_training.settings import Settings

        settings = Settings.read(config, reading)
        reading, needs_ratings = settings.data, not settings.network.signals
    dataset, report = read_data(data, reading)
    cost, gaps, warnings = Cost.of(dataset), advice(dataset), training_warnings(dataset, needs_ratings)
    if as_json:
        scale = dataset.scale if report.visits < report.reviews else None
        diagnostics = {"scale": scale, "training": cost, "advice": gaps, "warnings": warnings}
        typer.echo(msgspec.json.format(msgspec.json.encode(msgspec.structs.asdict(report) | diagnostics)))
        return
    better = ["What would make the model better:", *(f"  {gap}" for gap in gaps)] if gaps else []
    typer.echo("\n".join([*report.lines(), str(cost), *better, *(f"Warning: {one}" for one in warnings)]))
