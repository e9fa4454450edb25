"""DATA, read into a Dataset. `check`, `train` and `evaluate` all come through here."""

from pathlib import Path

import numpy as np
import pandas as pd

from megusta_recommender.data.dataset import Dataset, Restaurant
from megusta_recommender.data.folder import Parts, find_parts
from megusta_recommender.data.layouts import PHOTOS, RESTAURANTS, REVIEWS, check_mapping
from megusta_recommender.data.numbering import numbered
from megusta_recommender.data.options import DEFAULTS, ReadOptions
from megusta_recommender.data.photos import (
    Photo,
    photos_in_folder,
    photos_in_manifest,
    with_authors,
    with_unique_ids,
)
from megusta_recommender.data.report import ReadReport, Remark, TableReport
from megusta_recommender.data.restaurants import read_restaurants
from megusta_recommender.data.reviews import read_reviews
from megusta_recommender.data.tables.columns import plain
from megusta_recommender.data.tables.read import read_table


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
    sheets = {plain(name): name for name in rows.table.other_sheets}
    if listing is None and sheets.pop(RESTAURANTS.table, ""):
        listing = parts.reviews
    reports = [rows.table.finish()]
    reports[0].unread += [f"sheet {name}" for name in sheets.values()]
    reports[0].unread += [f"file {file.name}" for file in parts.passed_over]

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

    if listing is not None:
        reviewed = rows.places.texts.take(np.flatnonzero(np.bincount(rows.reviews.place))).to_pylist()
        listed |= _delisted({*reviewed, *(photo.restaurant_id for photo in found)}, listed, reports[1])

    dataset = numbered(rows, listed, with_unique_ids(found))
    ratings = dataset.reviews.rating
    return dataset, ReadReport(
        reviews=len(ratings),
        visits=int(np.count_nonzero(np.isnan(ratings))),
        likes=int(np.count_nonzero(ratings >= np.float32(dataset.scale.like_from))),
        users=len(dataset.user_ids),
        restaurants=len(dataset.restaurants),
        closed=sum(restaurant.closed for restaurant in dataset.restaurants),
        photos=len(found),
        tables=reports,
    )


def _delisted(
    mentioned: set[str], listed: dict[str, Restaurant], report: TableReport
) -> dict[str, Restaurant]:
    """Returns, as closed, the restaurants that are missing from a table which lists most of the others."""
    missing = sorted(mentioned - listed.keys())
    if not 0 < 2 * len(missing) < len(mentioned):
        return {}
    why = "as closed, being reviewed or photographed but missing from this table"
    report.notes.append(Remark(len(missing), why, f"restaurant_id {missing[0]!r}"))
    return {id_: Restaurant(id_, closed=True) for id_ in missing}
