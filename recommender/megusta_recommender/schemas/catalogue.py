"""Defines the request and the reply that say what the catalogue knows, and where its restaurants are."""

from typing import Annotated

from msgspec import Meta

from megusta_recommender.schemas.replies import Reply
from megusta_recommender.schemas.requests import Request, Text

MOST_POINTS = 10_000

Degrees = Annotated[list[float], Meta(min_length=2, max_length=2, description="Latitude and longitude.")]


class CatalogueRequest(Request, frozen=True, kw_only=True):
    city: Annotated[Text | None, Meta(description="Only the restaurants of this city.")] = None


class CatalogueSummary(Reply, kw_only=True):
    """What a client needs in order to draw a map, and to offer only the controls that can work."""

    restaurants: Annotated[int, Meta(description="How many are open. The rest is about them.")]
    has_prices: bool
    has_hours: bool
    searches_words: Annotated[bool, Meta(description="Whether there is any text or photo for `q` to match.")]
    reads_time: Annotated[bool, Meta(description="Whether the model has learned from `at`.")]
    centre: Annotated[Degrees | None, Meta(description="Their median position, if any has one.")]
    points: Annotated[
        list[Degrees], Meta(description=f"Their positions, or an even sample of {MOST_POINTS:,}.")
    ]
