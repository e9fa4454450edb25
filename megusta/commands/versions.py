"""Looking after HOME: its versions, and its backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from megusta_recommender.home import Home

app = typer.Typer()

HomeOption = Annotated[Path, typer.Option(envvar="MEGUSTA_HOME", help="The folder that `train` wrote.")]


def _open(home: Path) -> "Home":
    from megusta_recommender.home import Home

    opened = Home(home)
    if not opened.names():
        opened.require_current_name()  # its error says what to do
    return opened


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
    home: HomeOption, keep: Annotated[int, typer.Option(min=1, help="How many of the newest to keep.")] = 3
) -> None:
    """Remove old versions, sparing the current one, the rollback target and any that is loaded."""
    typer.echo(f"Removed {', '.join(_open(home).prune(keep)) or 'no version'}.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The tar file to write.")], home: HomeOption) -> None:
    """Copy HOME into one file, while it serves. To restore, unpack that into an empty folder."""
    from megusta_recommender.backup import back_up

    back_up(_open(home), file)
    typer.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")
