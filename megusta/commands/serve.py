"""Defines `megusta serve`, which answers over HTTP."""

import os
from typing import Annotated

import typer

from megusta.commands.options import DatabaseOption, HomeOption, PortOption

app = typer.Typer()


@app.command()
def serve(
    home: HomeOption,
    host: Annotated[
        str, typer.Option(envvar="MEGUSTA_HOST", help="Any but loopback needs MEGUSTA_API_KEY.")
    ] = "127.0.0.1",
    port: PortOption = 8000,
    workers: Annotated[
        int, typer.Option(envvar="MEGUSTA_WORKERS", min=1, help="Processes. One a core, up to 4, by default.")
    ] = min(os.cpu_count() or 1, 4),
    access_log: Annotated[
        bool, typer.Option(envvar="MEGUSTA_ACCESS_LOG", help="Log every request, not only those that fail.")
    ] = False,
    database: DatabaseOption = None,
) -> None:
    """Answer over HTTP from HOME's current version, with a console at /.

    Keys come from the environment: MEGUSTA_API_KEY may do everything, MEGUSTA_READ_KEY only ask for scores
    and lists.
    """
    from megusta_service import server
    from megusta_service.access import Keys
    from megusta_service.settings import Settings

    server.serve(Settings(home, host, port, workers, Keys.from_environment(os.environ), access_log, database))
