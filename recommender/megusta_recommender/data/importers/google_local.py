"""Google Local (Li, Shang and McAuley, 2022): for each state, JSON Lines of reviews and of places.

Its photos are web addresses, and nothing is downloaded.
"""

import re
from pathlib import Path

import msgspec

from megusta_embeddings.progress import track
from megusta_recommender.data.closures import says_closed
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import hours_of
from megusta_recommender.data.importers.sink import Sink
from megusta_recommender.data.importers.source import find_files
from megusta_recommender.data.tables.json_records import json_records
from megusta_recommender.data.values import price_level

EATERY = re.compile(
    r"(?i).*\brestaurant|(.* )?(bistro|brasserie|cafe|cafeteria|deli|diner|gastropub|grill|steak house)"
    r"|(bagel|sandwich|noodle) shop"
)
CLOCK = r"(\d\d?)(?::(\d\d))? ?([AP]M)?"


class Place(msgspec.Struct):
    gmap_id: str
    name: str | None = None
    address: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    category: list[str] | None = None
    price: str | None = None
    hours: list[tuple[str, str]] | None = None
    state: str | None = None  # "Permanently closed", or how it stood that hour: "Closed ⋅ Opens 9AM"


class Review(msgspec.Struct):
    user_id: str | int | None
    gmap_id: str
    rating: float | None = None
    time: int | None = None  # milliseconds since 1970


def convert(source: Path, sink: Sink) -> None:
    for file in find_files(source, r"meta.*\.jsonl?", "meta-STATE.json.gz"):
        for _, place in track(json_records(file, shape=Place), "Places"):
            is_restaurant = any(
                EATERY.fullmatch(name) and name != "Internet cafe" for name in place.category or ()
            )
            sink.restaurant(_restaurant(place), is_restaurant)
    sink.check_cities()
    for file in find_files(source, r"review.*\.jsonl?", "review-STATE.json.gz"):
        for _, review in track(json_records(file, shape=Review), "Reviews"):
            sink.review(str(review.user_id or ""), review.gmap_id, review.rating, review.time)


def _restaurant(place: Place) -> Restaurant:
    city = re.search(r"([^,]+), [A-Z]{2}(?: \d{5}(?:-\d{4})?)?(?:, United States)?$", place.address or "")
    return Restaurant(
        place.gmap_id,
        place.name,
        place.latitude,
        place.longitude,
        tuple(place.category or ()),
        city[1].strip() if city else None,
        price_level(place.price or ""),
        hours_of({day: _spans(text) for day, text in place.hours or ()}),
        closed=says_closed(place.state),
    )


def _spans(text: str) -> str:
    """From `11AM–2PM, 5–9:30PM`. What is not understood is passed on, for the reader to count."""
    text = " ".join(text.split())
    whole = {"Closed": "off", "Open 24 hours": "00:00-24:00"}
    return whole.get(text) or ",".join(map(_span, re.finditer(f"{CLOCK} ?[-–] ?{CLOCK}", text))) or text


def _span(span: re.Match[str]) -> str:
    start_hour, start_minute, start_half, end_hour, end_minute, end_half = span.groups()
    ends = (start_hour, start_minute, start_half or end_half), (end_hour, end_minute, end_half)
    return "-".join(
        f"{int(hour) % 12 + 12 * (half == 'PM') if half else int(hour):02}:{minute or '00'}"
        for hour, minute, half in ends
    )
