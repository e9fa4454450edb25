"""DATA, read into a Dataset. `check`, `train` and `evaluate` all come through here."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset, Photos, Restaurant, Reviews
from megusta_recommender.data.folder import Parts, find_parts
from megusta_recommender.data.layouts import PHOTOS, RESTAURANTS, REVIEWS, check_mapping
from megusta_recommender.data.options import DEFAULTS, ReadOptions
from megusta_recommender.data.photos import Photo, photos_in_folder, photos_in_manifest, with_authors
from megusta_recommender.data.report import ReadReport
from megusta_recommender.data.restaurants import read_restaurants
from megusta_recommender.data.reviews import ReviewRows, read_reviews
from megusta_recommender.data.tables.columns import plain
from megusta_recommender.data.tables.read import read_table

__all__ = ["ReadReport", "read_data"]


def read_data(
    source: Path | str | pd.DataFrame,
    options: ReadOptions = DEFAULTS,
    restaurants: pd.DataFrame | None = None,
    photos: pd.DataFrame | None = None,
) -> tuple[Dataset, ReadReport]:
    """Reads a DATA folder, a reviews file or a frame of reviews. The other frames replace a folder's tables.

    Users and restaurants come sorted by id, and reviews by user and restaurant, whatever the files' form.
    """
    check_mapping(options.columns)
    parts = Parts(source) if isinstance(source, pd.DataFrame) else find_parts(Path(source).expanduser())
    rows = read_reviews(read_table(parts.reviews, REVIEWS, options), options)
    listing = parts.restaurants if restaurants is None else restaurants
    other_sheets = [name for name in rows.table.other_sheets if plain(name) != RESTAURANTS.table]
    if listing is None and len(other_sheets) < len(rows.table.other_sheets):
        listing, rows.table.other_sheets = parts.reviews, other_sheets
    reports = [rows.table.finish()]

    listed: dict[str, Restaurant] = {}
    if listing is not None:
        table = read_table(listing, RESTAURANTS, options)
        listed = read_restaurants(table)
        reports.append(table.finish())
        unlisted = np.array([place not in listed for place in rows.places.texts.to_pylist()])
        rows.table.note(rows.places.by_row(unlisted), f"of a restaurant not in {table.name}", "restaurant_id")

    found: list[Photo] = []
    if (manifest := parts.manifest if photos is None else photos) is not None:
        table = read_table(manifest, PHOTOS, options)
        found = photos_in_manifest(table, parts.folder)
        reports.append(table.finish())
    elif parts.photos:
        found, report = photos_in_folder(parts.photos, {*listed, *rows.places.texts.to_pylist()})
        reports.append(report)
    found = with_authors(found, rows, reports[-1])

    dataset = _numbered(rows, listed, found)
    ratings = dataset.reviews.rating
    return dataset, ReadReport(
        reviews=len(ratings),
        visits=int(np.count_nonzero(np.isnan(ratings))),
        likes=int(np.count_nonzero(ratings >= np.float32(dataset.scale.like_from))),
        users=len(dataset.user_ids),
        restaurants=len(dataset.restaurants),
        photos=len(found),
        tables=reports,
    )


def _numbered(rows: ReviewRows, listed: dict[str, Restaurant], photos: list[Photo]) -> Dataset:
    """The one place where ids become row numbers."""
    reviews = rows.reviews
    authors = [photo.user_id or None for photo in photos]
    pictured = [photo.restaurant_id for photo in photos]
    user_ids, user, photo_user = _rows(rows.users.texts, reviews.user, authors)
    place_ids, place, photo_place = _rows(rows.places.texts, reviews.place, [*pictured, *listed])
    return Dataset(
        user_ids,
        [listed.get(one) or Restaurant(one) for one in place_ids],
        Reviews(user, place, reviews.rating, reviews.day),
        Photos(
            [photo.photo_id for photo in photos],
            [photo.path.absolute() for photo in photos],
            photo_place[: len(photos)],
            photo_user,
        ),
        rows.scale,
    )


def _rows(
    ids: pa.Array, codes: NDArray[np.int32], others: Sequence[str | None]
) -> tuple[list[str], NDArray[np.int32], NDArray[np.int32]]:
    """The sorted ids that `codes` use or `others` add, and the row of each of both; -1 for None."""
    used = np.zeros(len(ids), bool)
    used[codes] = True
    names, more = ids.filter(used), pa.array(others, pa.string())
    rows = np.cumsum(used, dtype=np.int32) - 1
    if more.null_count == len(more):
        return names.to_pylist(), rows[codes], np.full(len(more), -1, np.int32)
    merged = pa.concat_arrays([names, more.drop_null()]).unique().sort()
    rows[used] = pc.index_in(names, merged).to_numpy()
    return merged.to_pylist(), rows[codes], pc.index_in(more, merged).fill_null(-1).to_numpy()
