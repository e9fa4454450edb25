"""Declares the flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HomeOption = Annotated[Path, typer.Option(envvar="MEGUSTA_HOME", help="The folder that `train` wrote.")]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        envvar="MEGUSTA_DATABASE",
        metavar="URL",
        help="PostgreSQL as the live store: postgresql://USER@HOST/NAME.",
        show_default="SQLite, in HOME",
    ),
]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use the Ray cluster at HOST:PORT, or `auto`.")
]
