"""Defines `megusta feedback`, which sends a file of events to the live store."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

import megusta
from megusta.commands.options import DatabaseOption, HomeOption
from megusta.commands.reading import with_reading_flags
from megusta_common.errors import NotFound
from megusta_common.progress import log, track
from megusta_recommender.data.options import ReadOptions

app = typer.Typer()


@app.command()
@with_reading_flags
def feedback(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Events, in any form that DATA may have.")],
    home: HomeOption,
    database: DatabaseOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Send a file of events as feedback. None is sent if one is refused, and twice is the same as once."""
    from megusta_recommender.data.dataset import RatingScale, Restaurant
    from megusta_recommender.data.report import pluralise, quote_names
    from megusta_recommender.live.feedback_file import FeedbackFile

    with closing(megusta.load(home, database=database)) as recommender:

        def restaurant(restaurant_id: str) -> Restaurant:
            try:
                return recommender.restaurant(restaurant_id)
            except NotFound:
                return Restaurant(restaurant_id)

        overview = recommender.overview()
        scale = RatingScale(overview.lowest_rating, overview.highest_rating, overview.like_from)
        events = FeedbackFile(file, reading.on_scale(scale), restaurant)
        log.info("%s", "\n".join(events.report.lines()))
        unknown: set[str] = set()
        for request in track(events.requests(), "Sending"):
            unknown.update(recommender.feedback(request).unknown_restaurants)
    log.info("Sent %s.", pluralise(len(events.rows), "event"))
    if unknown:
        log.warning("Events at %s count once these are put or trained on.", quote_names(sorted(unknown)))
