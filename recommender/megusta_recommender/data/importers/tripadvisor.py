"""The TripAdvisor sets of Pérez-Núñez et al.: for each city, pickled frames and a folder of photos."""

import re
from pathlib import Path

import msgspec

from megusta_embeddings.files import photo_files
from megusta_embeddings.progress import track
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.importers.pickles import read_pickled_table
from megusta_recommender.data.importers.sink import Sink
from megusta_recommender.data.importers.source import find_files
from megusta_recommender.data.layouts import RESTAURANTS, REVIEWS
from megusta_recommender.data.restaurants import read_restaurants

MESES = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre".split()  # noqa: SIM905
COLUMNS = ("user_id", "restaurant_id", "rating", "date", "review_id")


def convert(source: Path, sink: Sink) -> None:
    for file in find_files(source, r"reviews\.pkl", "reviews.pkl"):
        # Where restaurants name no city, the folder does: gijon_data, or one of several in SOURCE.
        name = file.parent.resolve().name
        names_city = name.endswith("_data") or file.parent != source
        _convert_city(file, name.removesuffix("_data") if names_city else None, sink)
    sink.check_cities()


def _convert_city(file: Path, city: str | None, sink: Sink) -> None:
    folder = file.parent
    table = read_pickled_table(file, REVIEWS)
    columns = [(table.ids if name.endswith("_id") else table.cells)(name).to_list() for name in COLUMNS]

    places: dict[str, Restaurant] = {}
    for listing in find_files(folder, r"(restaurants|items)\.pkl")[:1]:
        listed = read_pickled_table(listing, RESTAURANTS)
        places = read_restaurants(listed)
        for remark in listed.report.skipped:
            sink.skip("restaurants", remark.what, remark.count)
    for place in dict.fromkeys([*places, *filter(None, columns[1])]):
        known = places.get(place, Restaurant(place))
        sink.restaurant(msgspec.structs.replace(known, city=known.city or city))

    photos: dict[str, list[Path]] = {}  # by review; both layouts end in REVIEW/NUMBER.jpg
    for photo in photo_files(folder / "images" / "sd") or photo_files(folder / "images_lowres"):
        photos.setdefault(photo.parent.name, []).append(photo)
    for user, place, rating, date, review in track(zip(*columns, strict=True), "Reviews", len(columns[0])):
        sink.review(user, place, rating, _date(date), review)
        for photo in photos.pop(review, ()):
            sink.photo(photo, place, f"{review}-{photo.name}", review)
    if strays := sum(map(len, photos.values())):
        sink.skip("photos", "of no review", strays)


def _date(text: str) -> str:
    """The Spanish site wrote `5 de octubre de 2018`. The reader knows the other forms."""
    parts = re.fullmatch(r"(\d\d?) (?:de )?(\w+),? (?:de )?(\d{4})", text.lower())
    if parts and parts[2] in MESES:
        return f"{parts[3]}-{MESES.index(parts[2]) + 1:02}-{parts[1]:0>2}"
    return text
