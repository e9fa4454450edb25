"""Reads DATA into a Dataset. `check`, `train` and `evaluate` all come through here."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd
import pyarrow as pa

from megusta_recommender.data.clocks import set_local_clock
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.data.event_tables import read_event_tables
from megusta_recommender.data.folder import Parts, find_parts
from megusta_recommender.data.formats.read import read_table
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.kinds import check_types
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
from megusta_recommender.data.reviews import join_events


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
    check_types(options.types)
    parts = (
        Parts({"reviews": source})
        if isinstance(source, pd.DataFrame)
        else find_parts(Path(source).expanduser())
    )
    listing = parts.restaurants if restaurants is None else restaurants
    tables = _open_event_tables(parts, options, has_listing=listing is not None)
    sheets = [name for name in tables[0].other_sheets if alphanumeric(name) == RESTAURANTS.table]
    if listing is None and sheets:
        listing, *_ = parts.events.values()
        tables[0].other_sheets = [name for name in tables[0].other_sheets if name not in sheets]
    listed_in = None if listing is None else read_table(listing, RESTAURANTS, options)
    share_mapping(tables, listed_in, options)
    for table in filter(None, (*tables, listed_in)):
        choose_position(table)

    event_tables, scale = read_event_tables(tables, options, listed_in)
    listed = read_listing(listed_in, event_tables) if listed_in else {}
    known = reduce(merge_facts, (part.facts for part in event_tables), listed)
    for part in event_tables:
        set_local_clock(part, known)
        for column in ("date", "order_id", "event_id"):  # to make room for sorting
            part.table.release(column)
    pa.default_memory_pool().release_unused()
    rows = join_events(event_tables)
    reports = [table.finish() for table in (*tables, listed_in) if table]
    for table in tables:
        table.report.unread += [f"sheet {name}" for name in table.other_sheets]
    reports[0].unread += [f"file {file.name}" for file in parts.passed_over]

    found: list[Photo] = []
    if (manifest := parts.manifest if photos is None else photos) is not None:
        table = read_table(manifest, PHOTOS, options)
        found = photos_in_manifest(table, parts.folder)
        reports.append(table.finish())
    elif parts.photos:
        found, report = photos_in_folder(parts.photos, {*listed, *rows.restaurant_ids.to_pylist()})
        reports.append(report)
    found = with_authors(found, event_tables, reports[-1])

    if listed_in:
        closed = unlisted_as_closed(rows, [photo.restaurant_id for photo in found], listed, listed_in.report)
        known = merge_facts(closed, known)
    dataset = build_dataset(rows, scale, known, with_unique_ids(found))
    return dataset, ReadReport.of(dataset, reports)


def _open_event_tables(parts: Parts, options: ReadOptions, has_listing: bool) -> list[Table]:
    # With a restaurants table, `--column restaurant_id=Name` may have been meant for that one.
    shared = (*REVIEWS.shared, "restaurant_id") if has_listing else REVIEWS.shared
    schema = replace(REVIEWS, shared=shared, among_several=len(parts.events) > 1)
    # The first table answers to `reviews` too, whatever its file is called.
    return [
        read_table(source, replace(schema, names=(name,) if at else (name, REVIEWS.table)), options)
        for at, (name, source) in enumerate(parts.events.items())
    ]
