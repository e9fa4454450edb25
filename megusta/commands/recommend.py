"""Defines `megusta recommend`, which prints or exports users' lists."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

import megusta
from megusta.commands.one_answer import open_for_one_answer
from megusta.commands.options import DatabaseOption, HomeOption
from megusta.commands.terminal import echo_printable
from megusta_common.progress import log, track
from megusta_recommender.schemas.replies import Items
from megusta_recommender.schemas.requests import MOST_ITEMS

app = typer.Typer()


@app.command()
def recommend(
    home: HomeOption,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="This user only, rather than everyone.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=MOST_ITEMS, help="Restaurants a list.")] = 10,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When they would go, like 2026-05-01T20:30+02:00.")
    ] = None,
    position: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LATITUDE LONGITUDE", help="Where they are.")
    ] = None,
    include_visited: Annotated[
        bool, typer.Option("--include-visited", help="Also where they have been.")
    ] = False,
    only_visited: Annotated[bool, typer.Option("--only-visited", help="Only there, to order again.")] = False,
    database: DatabaseOption = None,
) -> None:
    """Show one user's recommendations, or write everyone's as CSV or Parquet."""
    point = position and {"latitude": position[0], "longitude": position[1]}
    fields: dict[str, Any] = {
        "at": at,
        "position": point,
        "include_visited": include_visited,
        "only_visited": only_visited,
    }
    if user is not None and not out:
        with open_for_one_answer(home, database) as recommender:
            reply = recommender.recommend(user_id=user, limit=limit, preview=True, **fields)
        _warn_if_unknown(user, reply.personalized)
        _print_list(reply)
        return
    from megusta_recommender.api.export import write_csv, write_lists

    with closing(megusta.load(home, database=database)) as recommender:
        batches = recommender.batches(limit, None if user is None else [user], **fields)
        if user is not None:
            (batch,) = batches
            _warn_if_unknown(user, batch.profiles[0].is_known)
            batches = iter([batch])
        if out:
            write_lists(track(batches, "Recommending"), out)
            log.info("Wrote %s.", out)
        else:
            write_csv(batches, sys.stdout.buffer)


def _warn_if_unknown(user_id: str, is_known: bool) -> None:
    if not is_known:
        log.warning("Nothing is known of %r, so this is the list for a stranger.", user_id)


def _print_list(reply: Items) -> None:
    width = max(map(len, ["restaurant_id", *(item.restaurant_id for item in reply.items)]))
    typer.echo(f"rank  relevance  score  {'restaurant_id':<{width}}  name")
    for rank, item in enumerate(reply.items, 1):
        score = "" if item.score is None else f"{item.score:.2f}"
        restaurant = f"{item.restaurant_id:<{width}}  {item.name or ''}"
        restaurant += "" if item.distance_km is None else f" ({item.distance_km:.1f} km)"
        line = f"{rank:>4}  {item.relevance:>9.3g}  {score:>5}  {restaurant}"
        echo_printable(line)
