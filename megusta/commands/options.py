"""Declares the flags that several commands share."""

from typing import Annotated

import typer

HomeOption = Annotated[
    str,
    typer.Option(
        envvar="MEGUSTA_HOME", metavar="HOME", help="The folder that `train` wrote, or s3://BUCKET/PREFIX."
    ),
]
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
