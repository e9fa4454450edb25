"""The flag that names a Ray cluster, declared once for every command that can use one."""

from typing import Annotated

import typer

RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use the Ray cluster at HOST:PORT, or `auto`.")
]
