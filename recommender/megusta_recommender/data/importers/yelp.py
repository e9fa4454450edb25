"""Imports the Yelp Open Dataset, which is JSON Lines of businesses, reviews and photos."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from megusta_common.progress import track
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.formats.json_records import json_records
from megusta_recommender.data.hours import hours_of
from megusta_recommender.data.importers.importing import find_files
from megusta_recommender.data.importers.writer import DataWriter
from megusta_recommender.data.values import category_names, price_level

WHOLE_DAY = "0:0-0:0"


class Business(msgspec.Struct):
    business_id: str
    name: str | None = None
    address: str | None = None
    city: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    categories: str | None = None
    attributes: dict[str, Any] | None = None
    hours: dict[str, str] | None = None
    is_open: bool = True


class Review(msgspec.Struct):
    user_id: str | None
    business_id: str
    stars: float | None
    date: str | None = None
    review_id: str = ""
    text: str | None = None


class Photo(msgspec.Struct):
    photo_id: str
    business_id: str


def convert(source: Path, writer: DataWriter) -> None:
    for file in find_files(source, r"[^.]*business\.json", "yelp_academic_dataset_business.json"):
        for _, business in json_records(file, shape=Business):
            restaurant, attributes = _restaurant(business), _attributes(business.attributes or {})
            is_restaurant = "Restaurants" in restaurant.categories
            writer.add_restaurant(restaurant, is_restaurant, attributes)
    writer.check_cities()
    for file in find_files(source, r"[^.]*review\.json", "yelp_academic_dataset_review.json"):
        for _, review in track(json_records(file, shape=Review), "Reviews"):
            writer.add_review(
                review.user_id, review.business_id, review.stars, review.date, review.review_id, review.text
            )
    for file in find_files(source, r"[^.]*photos?\.json"):
        for _, photo in track(json_records(file, shape=Photo), "Photos"):
            name = Path(f"{photo.photo_id}.jpg").name
            writer.add_photo(file.parent / "photos" / name, photo.business_id, photo.photo_id)


def _restaurant(business: Business) -> Restaurant:
    return Restaurant(
        business.business_id,
        business.name,
        business.latitude,
        business.longitude,
        category_names(business.categories or ""),
        business.city,
        price_level(str((business.attributes or {}).get("RestaurantsPriceRange2"))),
        _hours(business.hours or {}),
        closed=not business.is_open,
        address=business.address,
    )


def _attributes(attributes: dict[str, Any]) -> Iterator[str]:
    """Yields what the restaurant has. Yelp prints Python values: `True`, `u'free'`, `{'casual': True}`."""
    for name, value in attributes.items():
        text = re.sub(r"^u?'(.*)'$", r"\1", str(value))
        if text == "True":
            yield name
        elif text.startswith("{"):
            yield from (f"{name}: {inner}" for inner in re.findall(r"'([^']+)': True", text))
        elif text.lower() not in ("false", "none", "no", "") and name != "RestaurantsPriceRange2":
            yield f"{name}: {text}"


def _hours(days: dict[str, str]) -> str | None:
    """Yelp's 0:0-0:0 is a whole day, but on Monday it mostly stands for hours that are not known.

    A sixth of its restaurants have that Monday beside ordinary days, and hardly any has such a Tuesday.
    So Monday takes the commonest hours from Tuesday to Thursday, or failing those, of the other days.
    """
    if days.get("Monday") == WHOLE_DAY:
        days = {day: text for day, text in days.items() if day != "Monday"}
        midweek = [days[day] for day in ("Tuesday", "Wednesday", "Thursday") if day in days]
        if days:
            days["Monday"] = statistics.mode(midweek or days.values())
    return hours_of({day: _span(text) for day, text in days.items()})


def _span(text: str) -> str:
    """Yelp writes 9:00 as 9:0, and a whole day as 0:0-0:0."""
    return re.sub(r"\d+", lambda part: part[0].zfill(2), text).replace("-00:00", "-24:00")
