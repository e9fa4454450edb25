"""Reads DATA into a Dataset. `check`, `train` and `evaluate` all come through here."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from megusta_recommender.data.clocks import with_local_clock
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Dataset, Restaurant, is_like
from megusta_recommender.data.folder import Parts, find_parts
from megusta_recommender.data.formats.read import read_table
from megusta_recommender.data.layouts import PHOTOS, RESTAURANTS, REVIEWS, check_mapping
from megusta_recommender.data.listing import merge_facts, read_listing, share_mapping, unlisted_as_closed
from megusta_recommender.data.numbering import build_dataset
from megusta_recommender.data.options import DEFAULTS, ReadOptions
from megusta_recommender.data.photos import (
    Photo,
    photos_in_folder,
    photos_in_manifest,
    with_authors,
    with_unique_ids,
)
from megusta_recommender.data.report import ReadReport
from megusta_recommender.data.restaurants import choose_position
from megusta_recommender.data.reviews import read_reviews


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
    listing = parts.restaurants if restaurants is None else restaurants
    # With a restaurants table, `--column restaurant_id=Name` may have been meant for that one.
    schema = REVIEWS if listing is None else replace(REVIEWS, shared=(*REVIEWS.shared, "restaurant_id"))
    reviews = read_table(parts.reviews, schema, options)
    sheets = {alphanumeric(name): name for name in reviews.other_sheets}
    if listing is None and sheets.pop(RESTAURANTS.table, ""):
        listing = parts.reviews
    listed_in = None if listing is None else read_table(listing, RESTAURANTS, options)
    share_mapping(reviews, listed_in)
    for table in filter(None, (reviews, listed_in)):
        choose_position(table)
    rows = read_reviews(reviews, options, listed_in)
    listed = read_listing(listed_in, rows) if listed_in else {}
    known = merge_facts(listed, rows.facts)
    by_code = [known.get(id_) or Restaurant(id_) for id_ in rows.restaurants.texts.to_pylist()]
    events = with_local_clock(reviews, rows.events, by_code)
    counting = events if rows.events is rows.reviews else with_local_clock(reviews, rows.reviews, by_code)
    rows = replace(rows, events=events, reviews=counting)
    reports = [table.finish() for table in (reviews, listed_in) if table]
    reports[0].unread += [f"sheet {name}" for name in sheets.values()]
    reports[0].unread += [f"file {file.name}" for file in parts.passed_over]

    found: list[Photo] = []
    if (manifest := parts.manifest if photos is None else photos) is not None:
        table = read_table(manifest, PHOTOS, options)
        found = photos_in_manifest(table, parts.folder)
        reports.append(table.finish())
    elif parts.photos:
        found, report = photos_in_folder(parts.photos, {*listed, *rows.restaurants.texts.to_pylist()})
        reports.append(report)
    found = with_authors(found, rows, reports[-1])

    if listed_in:
        listed |= unlisted_as_closed(rows, [photo.restaurant_id for photo in found], listed, reports[1])
    dataset = build_dataset(rows, merge_facts(listed, rows.facts), with_unique_ids(found))
    ratings = dataset.reviews.rating
    return dataset, ReadReport(
        events=len(dataset.events),
        reviews=len(ratings),
        visits=int(np.count_nonzero(np.isnan(ratings))),
        likes=int(np.count_nonzero(is_like(dataset.scale.centred(ratings)))),
        users=len(dataset.user_ids),
        restaurants=len(dataset.restaurants),
        closed=sum(restaurant.closed for restaurant in dataset.restaurants),
        photos=len(found),
        tables=reports,
    )
