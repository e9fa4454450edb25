"""Defines `megusta search`, which finds restaurants by words."""

from typing import Annotated

import msgspec
import typer

from megusta.commands.one_answer import open_for_one_answer
from megusta.commands.options import DatabaseOption, HomeOption
from megusta.commands.terminal import echo_printable
from megusta_common.progress import log
from megusta_recommender.schemas.requests import MOST_ITEMS

app = typer.Typer()


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(help="A name, a dish or a wish.")],
    home: HomeOption,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Order good matches for this user.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=MOST_ITEMS, help="At most so many.")] = 10,
    city: Annotated[str | None, typer.Option(metavar="NAME", help="Only in this city.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the reply that the service gives.")] = False,
    database: DatabaseOption = None,
) -> None:
    """Find restaurants by their names, categories, descriptions, reviews and photos."""
    with open_for_one_answer(home, database) as recommender:
        reply = recommender.search_words(
            q=" ".join(words), user_id=user, limit=limit, city=city, preview=True
        )
    if as_json:
        typer.echo(msgspec.json.encode(reply))
    elif not reply.items:
        log.info("Nothing matches.")
    else:
        width = max(len(item.restaurant_id) for item in reply.items)
        for rank, item in enumerate(reply.items, 1):
            matched = "; ".join(
                f"{match.field}: {match.text or item.photo_id}" if match.field != "name" else match.field
                for match in item.matches or ()
            )
            line = f"{rank:>4}  {item.restaurant_id:<{width}}  {item.name or ''}  ({matched})"
            echo_printable(line)
