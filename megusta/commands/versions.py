"""Defines the commands that look after HOME: its versions, its backups and its live store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from megusta.commands.options import DatabaseOption, HomeOption
from megusta_common.errors import MegustaError

if TYPE_CHECKING:
    from megusta_recommender.registry.home import Home

app = typer.Typer()


def _open(location: str, database: str | None = None) -> "Home":
    from megusta_recommender.registry.locations import open_home

    home = open_home(location, database)
    home.stores.refuse_moved()
    if not home.names():
        home.require_current_name()  # its error says what to do
    return home


@app.command()
def versions(home: HomeOption) -> None:
    """List the model versions, newest first."""
    for version in _open(home).summaries():
        created = f"{version.created:%Y-%m-%d %H:%M} UTC" if version.created else ""
        typer.echo(f"{version.name:<6} {created:<20}  {version.state}")


@app.command()
def promote(
    version: Annotated[str, typer.Argument(help="A name from `versions`.")], home: HomeOption
) -> None:
    """Make a version the current one. A running service changes over by itself."""
    _open(home).promote(version)
    typer.echo(f"{version} is now current.")


@app.command()
def rollback(home: HomeOption) -> None:
    """Go back to the version that was current before this one."""
    typer.echo(f"{_open(home).rollback()} is now current.")


@app.command()
def prune(
    home: HomeOption,
    keep: Annotated[int, typer.Option(min=1, help="How many of the newest to keep.")] = 3,
    database: DatabaseOption = None,
) -> None:
    """Remove old versions, and rewrite the others without their erased users.

    It spares the current version, the rollback target and any that is loaded.
    """
    typer.echo(f"Removed {', '.join(_open(home, database).prune(keep)) or 'no version'}.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The tar file to write.")],
    home: HomeOption,
    database: DatabaseOption = None,
) -> None:
    """Copy HOME and its live store into one file, while it serves."""
    from megusta_recommender.registry.backup import back_up

    back_up(_open(home, database), file)
    typer.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What `backup` wrote.")],
    home: Annotated[
        str,
        typer.Option(
            envvar="MEGUSTA_HOME",
            metavar="HOME",
            help="A new folder or s3://BUCKET/PREFIX, or the HOME to repair.",
        ),
    ],
    database: DatabaseOption = None,
) -> None:
    """Put back from a backup all that HOME lacks. Nothing is replaced, and nothing deleted since returns."""
    from megusta_recommender.registry.locations import open_home
    from megusta_recommender.registry.restore import restore as restore_backup

    restore_backup(file, open_home(home, database))
    typer.echo(f"Restored {home}.")


@app.command()
def move(
    home: HomeOption,
    database: DatabaseOption = None,
    to: Annotated[
        str | None, typer.Option(metavar="URL", help="Move all the rest too, to s3://BUCKET/PREFIX.")
    ] = None,
) -> None:
    """Move HOME's live store from SQLite to the PostgreSQL database. A running server loses no write."""
    from megusta_recommender.registry.locations import bucket_url, open_home
    from megusta_recommender.registry.moving import move_home, move_store

    if bucket_url(home) or (to is not None and not bucket_url(to)):
        raise MegustaError(
            "--home must be a folder, and --to a bucket. For any other move, restore a backup."
        )
    if to:
        move_home(open_home(home, database), open_home(to, database))
        typer.echo(f"HOME is now {to}. Start servers with that, and delete {home}, which no erasure reaches.")
    else:
        typer.echo(
            f"The live store is now in {move_store(_open(home, database))}. Start servers with --database."
        )
