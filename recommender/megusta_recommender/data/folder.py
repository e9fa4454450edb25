"""Finds which file in a DATA folder is which."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.layouts import EVENT_GROUPS, EVENT_TABLES
from megusta_recommender.data.report import quote_names

TABLE = (
    r"(\.(csv|tsv|tab|txt|dat|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|xls|ods|gz|gzip|bz2|xz|zst|zip|snappy))+"
)


@dataclass(frozen=True)
class Parts:
    """Says where each of DATA's tables is, and its photos."""

    events: dict[str, Path | pd.DataFrame]  # by their names among `EVENT_TABLES`
    folder: Path = Path()  # where a manifest's paths start
    restaurants: Path | None = None
    manifest: Path | None = None
    photos: Path | None = None
    passed_over: tuple[Path, ...] = ()  # such as ratings.csv beside reviews.csv


def find_parts(source: Path) -> Parts:
    """Finds the tables and photos of `source`, which is a DATA folder or the reviews file alone."""
    if not source.is_dir():
        return Parts({_name_of(source): source}, source.parent)
    entries = sorted(source.iterdir())
    groups = list(filter(None, (_tables(entries, *group) for group in EVENT_GROUPS)))
    if not groups:
        raise DataError(
            f"{source} has no reviews.csv (or .tsv, .jsonl, .parquet, .xlsx), nor orders, visits, bookings "
            f"or events; it holds "
            f"{quote_names((entry.name for entry in entries), 8) or 'nothing'}. Rename the reviews file, or "
            "give its path. For the Yelp, Google and TripAdvisor research sets, use `megusta import`."
        )
    photos = next((entry for entry in entries if entry.name.lower() == "photos" and entry.is_dir()), None)
    # Beside orders, items would be dishes.
    items = ["items"] if _name_of(groups[0][0]) in EVENT_GROUPS[-1] else []
    restaurants = _tables(entries, "restaurants", "businesses", "places", "venues", *items)
    listing, manifest = (next(iter(found), None) for found in (restaurants, _tables(entries, "photos")))
    passed_over = tuple(file for files in (*groups, restaurants) for file in files[1:])
    return Parts(
        {_name_of(files[0]): files[0] for files in groups}, source, listing, manifest, photos, passed_over
    )


def _name_of(file: Path) -> str:
    """Returns the table of events that a file's name begins with, as `orders_2024.csv` does, or `reviews`."""
    return next((name for name in EVENT_TABLES if file.name.lower().startswith(name)), "reviews")


def _tables(entries: list[Path], *names: str) -> list[Path]:
    """Returns the files that go by these names, starting with the one to read."""
    by_name = [[one for one in entries if re.fullmatch(name + TABLE, one.name, re.I)] for name in names]
    first = next(filter(None, by_name), [])
    if len(first) > 1:
        raise DataError(
            f"{first[0].parent} holds {quote_names(one.name for one in first)}. Keep one of them."
        )
    return [file for found in by_name for file in found]
