"""Finds which file in a DATA folder is which."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.report import quote_names

TABLE = (
    r"(\.(csv|tsv|tab|txt|dat|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|xls|ods|gz|gzip|bz2|xz|zst|zip|snappy))+"
)
EVENT_LOGS = ("interactions", "feedback")  # as Amazon Personalize and Gorse call the reviews


@dataclass(frozen=True)
class Parts:
    """Says where each of DATA's tables is, and its photos."""

    reviews: Path | pd.DataFrame
    folder: Path = Path()  # where a manifest's paths start
    restaurants: Path | None = None
    manifest: Path | None = None
    photos: Path | None = None
    passed_over: tuple[Path, ...] = ()  # such as visits.csv beside reviews.csv


def find_parts(source: Path) -> Parts:
    """Finds the tables and photos of `source`, which is a DATA folder or the reviews file alone."""
    if not source.is_dir():
        return Parts(source, source.parent)
    entries = sorted(source.iterdir())
    reviews = _tables(entries, "reviews", "ratings", "visits", "orders", "bookings", "checkins", *EVENT_LOGS)
    if not reviews:
        raise DataError(
            f"{source} has no reviews.csv (or .tsv, .jsonl, .parquet, .xlsx); it holds "
            f"{quote_names((entry.name for entry in entries), 8) or 'nothing'}. Rename the reviews file, or "
            "give its path. For the Yelp, Google and TripAdvisor research sets, use `megusta import`."
        )
    photos = next((entry for entry in entries if entry.name.lower() == "photos" and entry.is_dir()), None)
    # Beside orders, items would be dishes.
    items = ["items"] if reviews[0].name.lower().startswith(EVENT_LOGS) else []
    restaurants = _tables(entries, "restaurants", "businesses", "places", "venues", *items)
    listing, manifest = (next(iter(found), None) for found in (restaurants, _tables(entries, "photos")))
    return Parts(reviews[0], source, listing, manifest, photos, (*reviews[1:], *restaurants[1:]))


def _tables(entries: list[Path], *names: str) -> list[Path]:
    """Returns the files that go by these names, starting with the one to read."""
    by_name = [[one for one in entries if re.fullmatch(name + TABLE, one.name, re.I)] for name in names]
    first = next(filter(None, by_name), [])
    if len(first) > 1:
        raise DataError(
            f"{first[0].parent} holds {quote_names(one.name for one in first)}. Keep one of them."
        )
    return [file for found in by_name for file in found]
