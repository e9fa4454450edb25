"""Imports Google Local (Li, Shang and McAuley, 2022), which is JSON Lines of businesses and reviews.

Its photos are web addresses, and nothing is downloaded.
"""

import re
from itertools import chain
from pathlib import Path

import msgspec

from megusta_common.progress import track
from megusta_recommender.data.closures import says_closed
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.formats.json_records import json_records
from megusta_recommender.data.hours import hours_by_day
from megusta_recommender.data.importers.importing import find_files
from megusta_recommender.data.importers.writer import DataWriter
from megusta_recommender.data.values import price_level

EATERY = re.compile(
    r"(?i).*\brestaurant|(?!internet cafe)(.* )?(bistro|brasserie|cafe|cafeteria|deli|diner|gastropub|grill)"
    r"|(.* )?steak house|(bagel|sandwich|noodle) shop"
)


class Business(msgspec.Struct):
    gmap_id: str
    name: str | None = None
    address: str | None = None
    description: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    category: list[str] | None = None
    price: str | None = None
    hours: list[tuple[str, str]] | None = None
    features: dict[str, list[str]] | None = msgspec.field(default=None, name="MISC")
    state: str | None = None  # "Permanently closed", or how it stood that hour: "Closed ⋅ Opens 9AM"


class Review(msgspec.Struct):
    user_id: str | int | None
    gmap_id: str
    rating: float | None = None
    time: int | None = None  # milliseconds since 1970
    text: str | None = None


def convert(source: Path, writer: DataWriter) -> None:
    for file in find_files(source, r"meta.*\.jsonl?", "meta-STATE.json.gz"):
        for _, business in track(json_records(file, shape=Business), "Businesses"):
            is_restaurant = any(map(EATERY.fullmatch, business.category or ()))
            attributes = chain.from_iterable((business.features or {}).values())
            writer.add_restaurant(_restaurant(business), is_restaurant, attributes)
    writer.check_cities()
    for file in find_files(source, r"review.*\.jsonl?", "review-STATE.json.gz"):
        for _, review in track(json_records(file, shape=Review), "Reviews"):
            writer.add_review(
                str(review.user_id or ""), review.gmap_id, review.rating, review.time, text=review.text
            )


def _restaurant(business: Business) -> Restaurant:
    city = re.search(r"([^,]+), [A-Z]{2}(?: \d{5}(?:-\d{4})?)?(?:, United States)?$", business.address or "")
    hours = "; ".join(map(" ".join, business.hours or ()))
    return Restaurant(
        business.gmap_id,
        business.name,
        business.latitude,
        business.longitude,
        tuple(business.category or ()),
        city[1].strip() if city else None,
        price_level(business.price or ""),
        hours_by_day(hours) or hours,  # what is not understood is passed on, for the reader to count
        closed=says_closed(business.state),
        address=business.address,
        description=business.description,
    )
