"""Defines the commands that start a server: `megusta serve`, and `demo`, which first trains on a sample."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import megusta
from megusta.commands.options import DatabaseOption, HomeOption
from megusta_common.progress import log

if TYPE_CHECKING:
    from megusta_service.settings import Settings

app = typer.Typer()

PortOption = Annotated[int, typer.Option(envvar="MEGUSTA_PORT", min=0, max=65535, help="0 takes a free one.")]

DEMO_LABEL = "GENERATED.txt"
DEMO_NOTICE = """Made by `megusta demo`. The users, restaurants, events and photos in city/ are generated:
they show that megusta runs, not how well it recommends. home/ holds the model trained on them.
Delete this folder to start afresh.
"""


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


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where the city and its model are kept.")] = Path("demo"),
    port: PortOption = 8000,
) -> None:
    """Generate a sample city, train on it and serve it. A second run reuses both."""
    from megusta_recommender.registry.home import Home
    from megusta_service import server
    from megusta_service.access import Keys
    from megusta_service.settings import Settings

    city, home = folder / "city", folder / "home"
    # A port in use is better found before the training than after it.
    settings = Settings(home, "127.0.0.1", port, 2, Keys.from_environment(os.environ)).with_free_address()
    _claim_folder(folder)
    if not Home(home).current_name():
        if not city.exists():
            _generate_city(city)
        # In a process of its own, which takes TensorFlow's memory with it.
        # It keeps to SQLite, whatever MEGUSTA_DATABASE names.
        arguments: list[str | Path] = ["train", city, "--home", home, "--database="]
        if subprocess.call([sys.executable, "-P", "-m", "megusta", *arguments]):
            raise typer.Exit(1)
    server.serve(settings, when_ready=_print_instructions)


def _claim_folder(folder: Path) -> None:
    if (folder / DEMO_LABEL).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise megusta.MegustaError(f"{folder} holds files that the demo did not make. Name another --folder.")
    (folder / DEMO_LABEL).write_text(DEMO_NOTICE)


def _generate_city(city: Path) -> None:
    from megusta_training.sample_city import write_sample_city

    log.info("Generating a sample city in %s", city)
    draft = city.with_suffix(".unfinished")
    shutil.rmtree(draft, ignore_errors=True)
    write_sample_city(draft)
    draft.rename(city)


def _print_instructions(settings: "Settings") -> None:
    with closing(megusta.load(settings.home)) as recommender:
        body = json.dumps({"user_id": recommender.some_users().user_ids[0], "limit": 3, "explain": True})
    key = ' -H "Authorization: Bearer $MEGUSTA_API_KEY"' if settings.keys.full else ""
    typer.echo(
        f"\nThe sample city is ready. All its data is generated. Ctrl-C stops the server.\n\n"
        f"Open the console:\n  {settings.url}/\n\n"
        f"Or ask from another terminal:\n"
        f"  curl {settings.url}/v1/recommendations{key} -H 'Content-Type: application/json' -d '{body}'\n"
    )
