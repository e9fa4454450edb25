"""Which file in a DATA folder is which."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.tables.columns import listed

TABLE = r"(\.(csv|tsv|tab|txt|json|jsonl|ndjson|parquet|pq|xlsx|xlsm|xls|ods|gz|gzip|bz2|xz|zst|zip|snappy))+"


@dataclass(frozen=True)
class Parts:
    reviews: Path | pd.DataFrame
    folder: Path = Path()  # where a manifest's paths start
    restaurants: Path | None = None
    manifest: Path | None = None
    photos: Path | None = None


def find_parts(source: Path) -> Parts:
    """`source` is a DATA folder, or the reviews file alone."""
    if not source.is_dir():
        return Parts(source, source.parent)
    entries = sorted(source.iterdir())

    def table(*names: str) -> Path | None:
        for name in names:
            found = [entry for entry in entries if re.fullmatch(name + TABLE, entry.name, re.IGNORECASE)]
            if len(found) > 1:
                raise DataError(f"{source} holds {listed(entry.name for entry in found)}. Keep one of them.")
            if found:
                return found[0]
        return None

    reviews = table("reviews", "ratings", "visits", "orders", "bookings")
    if reviews is None:
        raise DataError(
            f"{source} has no reviews.csv (or .tsv, .jsonl, .parquet, .xlsx); it holds "
            f"{listed((entry.name for entry in entries), 8) or 'nothing'}. Rename the reviews file, or "
            "give its path. For the Yelp, Google Local and TripAdvisor sets, use `megusta import`."
        )
    photos = next((entry for entry in entries if entry.name.lower() == "photos" and entry.is_dir()), None)
    return Parts(reviews, source, table("restaurants", "businesses", "places"), table("photos"), photos)
