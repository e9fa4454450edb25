"""Imports Google Restaurants (Yan, He, Li, Zhang and McAuley, 2022), whose reviews name their own photos.

The whole set is JSON Lines. Its filtered subset is one object, whose arrays `train`, `val` and `test` are
imported together. Neither file has dates, or any fact about a restaurant but its id.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from megusta_common.progress import track
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.formats.json_records import json_records
from megusta_recommender.data.importers.importing import find_files
from megusta_recommender.data.importers.writer import DataWriter


class Picture(msgspec.Struct):
    id: str


class Review(msgspec.Struct):
    business_id: str
    user_id: str | int | None
    rating: float | None = None
    review_text: str | None = None
    pics: list[Picture | str] | None = None  # the subset has bare ids


def convert(source: Path, writer: DataWriter) -> None:
    writer.check_cities()
    files = {  # by photo id, and as text, since millions of Path objects would take gigabytes
        name.partition(".")[0]: f"{folder}/{name}"
        for folder, _, names in os.walk(source, followlinks=True)
        for name in names
    }
    seen: set[str] = set()
    for review in track(_reviews(source), "Reviews"):
        restaurant, user = review.business_id, str(review.user_id or "")
        if restaurant not in seen:
            seen.add(restaurant)
            writer.add_restaurant(Restaurant(restaurant))
        review_id = f"{user}_{restaurant}"
        writer.add_review(user, restaurant, review.rating, None, review_id, review.review_text)
        for photo_id in dict.fromkeys(one if isinstance(one, str) else one.id for one in review.pics or ()):
            writer.add_photo(Path(files.get(photo_id, "")), restaurant, photo_id, review_id)


def _reviews(source: Path) -> Iterator[Review]:
    if whole := find_files(source, r"image_review_all\.jsonl?"):
        yield from (review for _, review in json_records(whole[0], shape=Review))
        return
    subset = find_files(source, r"filter_all_t\.json", "image_review_all.json or filter_all_t.json")[0]
    for _, splits in json_records(subset, shape=dict[str, list[Review]]):
        for reviews in splits.values():
            yield from reviews
