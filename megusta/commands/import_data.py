"""Defines `megusta import`."""

from pathlib import Path
from typing import Annotated

import typer

from megusta_recommender.data.importers import IMPORTERS

app = typer.Typer()


@app.command("import")
def import_command(
    kind: Annotated[str, typer.Argument(metavar="|".join(IMPORTERS), help="Which public data set it is.")],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The folder that holds its files.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="The new folder to write.")],
    city: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep this city only. Repeat for several.")
    ] = None,
) -> None:
    """Turn a public data set into a DATA folder."""
    if kind not in IMPORTERS:
        raise typer.BadParameter(f"{kind!r} is not one of {', '.join(IMPORTERS)}")
    from megusta_recommender.data.importers.importing import import_data

    typer.echo("\n".join([*import_data(kind, source, data, city or ()), f"Next: megusta check {data}"]))
