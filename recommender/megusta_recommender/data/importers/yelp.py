"""The Yelp Open Dataset: JSON Lines of businesses, reviews and photos, and a folder of the photos."""

import re
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.progress import track
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import hours_of
from megusta_recommender.data.importers.sink import Sink
from megusta_recommender.data.importers.source import find_files
from megusta_recommender.data.tables.json_records import json_records


class Business(msgspec.Struct):
    business_id: str
    name: str | None = None
    city: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    categories: str | None = None
    attributes: dict[str, Any] | None = None
    hours: dict[str, str] | None = None


class Review(msgspec.Struct):
    user_id: str | None
    business_id: str
    stars: float | None
    date: str | None = None
    review_id: str = ""


class Photo(msgspec.Struct):
    photo_id: str
    business_id: str


def convert(source: Path, sink: Sink) -> None:
    for file in find_files(source, r"[^.]*business\.json", "yelp_academic_dataset_business.json"):
        for _, business in json_records(file, shape=Business):
            place = _restaurant(business)
            sink.restaurant(place, "Restaurants" in place.categories)
    sink.check_cities()
    for file in find_files(source, r"[^.]*review\.json", "yelp_academic_dataset_review.json"):
        for _, review in track(json_records(file, shape=Review), "Reviews"):
            sink.review(review.user_id, review.business_id, review.stars, review.date, review.review_id)
    for file in find_files(source, r"[^.]*photos?\.json"):
        for _, photo in track(json_records(file, shape=Photo), "Photos"):
            name = Path(f"{photo.photo_id}.jpg").name
            sink.photo(file.parent / "photos" / name, photo.business_id, photo.photo_id)


def _restaurant(business: Business) -> Restaurant:
    price = str((business.attributes or {}).get("RestaurantsPriceRange2"))
    return Restaurant(
        business.business_id,
        business.name,
        business.latitude,
        business.longitude,
        tuple(name.strip() for name in (business.categories or "").split(",")),
        business.city,
        int(price) if price in ("1", "2", "3", "4") else None,
        hours_of({day: _span(text) for day, text in (business.hours or {}).items()}),
    )


def _span(text: str) -> str:
    """Yelp writes 9:00 as 9:0, and a whole day as 0:0-0:0."""
    return re.sub(r"\d+", lambda part: part[0].zfill(2), text).replace("-00:00", "-24:00")
