"""Imports the TripAdvisor sets of Pérez-Núñez et al., which have pickled frames and photos for each city.

The published sets are folders such as `gijon_data`. The authors' scraper, TripAdvisor-review-downloader,
writes `out/CITY/restaurants`, and sights in the same layout in `out/CITY/pois`.
"""

import re
from pathlib import Path

import msgspec

from megusta_common.progress import track
from megusta_embeddings.files import photo_files
from megusta_recommender.data.columns import Schema
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.importers.importing import find_files
from megusta_recommender.data.importers.pickles import read_pickled_table
from megusta_recommender.data.importers.writer import DataWriter
from megusta_recommender.data.layouts import RESTAURANTS, REVIEWS
from megusta_recommender.data.restaurants import read_restaurants

MESES = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre".split()  # noqa: SIM905
COLUMNS = ("user_id", "restaurant_id", "rating", "date", "review_id", "title", "text")
WITH_TEXT = Schema(
    "reviews", REVIEWS.required, {ours: REVIEWS.optional.get(ours, "") for ours in COLUMNS[2:]}
)
ANONYMOUS = "-1"  # the scraper's id for every reviewer without a profile
PHOTO_FOLDERS = ("images/hd", "images_lowres", "images/sd")  # of a photo in several, the last is taken


def convert(source: Path, writer: DataWriter) -> None:
    for file in find_files(source, r"reviews\.pkl", "reviews.pkl", depth=3):
        folder = file.parent.resolve()
        if folder.name == "pois":
            writer.skip("reviews", "of sights, in pois", len(read_pickled_table(file, WITH_TEXT).lines))
            continue
        # Where restaurants name no city, the folder does: gijon/restaurants, gijon_data, or one of several.
        city = folder.parent.name if folder.name == "restaurants" else folder.name.removesuffix("_data")
        _convert_city(file, city if city != folder.name or file.parent != source else None, writer)
    writer.check_cities()


def _convert_city(file: Path, city: str | None, writer: DataWriter) -> None:
    folder = file.parent
    table = read_pickled_table(file, WITH_TEXT)
    columns = [(table.ids if name.endswith("_id") else table.cells)(name).to_list() for name in COLUMNS]

    restaurants: dict[str, Restaurant] = {}
    for listing in find_files(folder, r"(restaurants|items)\.pkl", depth=0)[:1]:
        listed = read_pickled_table(listing, RESTAURANTS)
        ids = listed.ids("restaurant_id")
        listed.require("restaurant_id", ids)
        restaurants = read_restaurants(listed, ids)
        for remark in listed.report.skipped:
            writer.skip("restaurants", remark.what, remark.count)
    for id_ in dict.fromkeys([*restaurants, *filter(None, columns[1])]):
        known = restaurants.get(id_, Restaurant(id_))
        writer.add_restaurant(msgspec.structs.replace(known, city=known.city or city))

    photos: dict[str, dict[str, Path]] = {}  # by review and name; every layout ends in REVIEW/NUMBER.jpg
    for photo in (photo for name in PHOTO_FOLDERS for photo in photo_files(folder / name)):
        photos.setdefault(photo.parent.name, {})[photo.name] = photo
    rows = track(zip(*columns, strict=True), "Reviews", len(columns[0]))
    for user, restaurant, rating, date, review, title, text in rows:
        words = ". ".join(filter(None, (title.rstrip("."), text)))
        writer.add_review(None if user == ANONYMOUS else user, restaurant, rating, _date(date), review, words)
        for name, photo in photos.pop(review, {}).items():
            writer.add_photo(photo, restaurant, f"{review}-{name}", review)
    if strays := sum(map(len, photos.values())):
        writer.skip("photos", "of no review", strays)


def _date(text: str) -> str:
    """The Spanish site wrote `5 de octubre de 2018`. The reader knows the other forms."""
    parts = re.fullmatch(r"(\d\d?) (?:de )?(\w+),? (?:de )?(\d{4})", text.lower())
    if parts and parts[2] in MESES:
        return f"{parts[3]}-{MESES.index(parts[2]) + 1:02}-{parts[1]:0>2}"
    return text
