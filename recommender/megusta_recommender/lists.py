"""Users' lists as a table, for a newsletter or a warehouse. They are written as they come."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from megusta_embeddings.errors import MegustaError
from megusta_recommender.data.formulas import inert
from megusta_recommender.data.tables.rows import batches
from megusta_recommender.files import replacing
from megusta_recommender.replies import Items

Lists = Iterable[tuple[str, Items]]  # each user's id and list

COLUMNS = {
    "user_id": pa.string(),
    "rank": pa.int32(),
    "restaurant_id": pa.string(),
    "name": pa.string(),
    "city": pa.string(),
    "categories": pa.string(),
    "relevance": pa.float64(),
    "score": pa.float64(),
    "like": pa.bool_(),
    "personalized": pa.bool_(),
    "version": pa.string(),
}


def write_lists(lists: Lists, file: Path) -> None:
    """CSV or Parquet, by the file's suffix. It appears whole or not at all."""
    suffix = file.suffix.lower()
    if suffix not in (".csv", ".parquet") or file.is_dir():
        raise MegustaError(f"{file} should be a file whose name ends in .csv or .parquet.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        if suffix == ".csv":
            with draft.open("w", encoding="utf-8", newline="") as stream:
                write_csv(lists, stream)
        else:
            with pq.ParquetWriter(draft, schema := pa.schema(COLUMNS)) as writer:
                for batch in batches(_rows(lists)):
                    writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))


def write_csv(lists: Lists, stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(COLUMNS)
    writer.writerows(map(inert, row) for row in _rows(lists))


def _rows(lists: Lists) -> Iterator[tuple[Any, ...]]:
    for user_id, reply in lists:
        for rank, item in enumerate(reply.items, 1):
            place = item.restaurant_id, item.name, item.city, ", ".join(item.categories) or None
            yield (
                user_id,
                rank,
                *place,
                item.relevance,
                item.score,
                item.like,
                reply.personalized,
                reply.version,
            )
