"""Writes users' lists as a table, batch by batch, for a newsletter or a warehouse."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from megusta_common.errors import MegustaError
from megusta_common.files import atomic_write
from megusta_recommender.api.bulk import ListBatch
from megusta_recommender.data.values import escape_formula
from megusta_recommender.ranking.model import Ranked

SCHEMA = pa.schema(
    {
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
)
ROWS_A_GROUP = 100_000  # of a Parquet file


def write_lists(batches: Iterable[ListBatch], file: Path) -> None:
    """Writes CSV or Parquet, by the file's suffix."""
    with table_file(file, ".csv", ".parquet") as stream:
        (write_csv if file.suffix.lower() == ".csv" else _write_parquet)(batches, stream)


@contextmanager
def table_file(file: Path, *suffixes: str) -> Iterator[IO[bytes]]:
    """Opens a file that must have one of these suffixes, and that appears whole or not at all."""
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise MegustaError(f"{file} should be a file whose name ends in {' or '.join(suffixes)}.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(file) as draft, draft.open("wb") as stream:
        yield stream


def write_csv(batches: Iterable[ListBatch], stream: IO[bytes]) -> None:
    stream.write(f"{','.join(SCHEMA.names)}\n".encode())
    for batch in batches:
        table, text = _table(batch, for_spreadsheets=True), pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
        stream.write(text.getvalue())


def _write_parquet(batches: Iterable[ListBatch], stream: IO[bytes]) -> None:
    with pq.ParquetWriter(stream, SCHEMA) as writer:
        group = SCHEMA.empty_table()
        for batch in batches:
            if len(group) >= ROWS_A_GROUP:
                writer.write_table(group)
                group = SCHEMA.empty_table()
            group = pa.concat_tables([group, _table(batch, for_spreadsheets=False).cast(SCHEMA)])
        writer.write_table(group)


def _table(batch: ListBatch, for_spreadsheets: bool) -> Any:
    snapshot, lengths = batch.snapshot, np.array([len(page.ranked.rows) for page in batch.pages])
    ranked = Ranked(*map(np.concatenate, zip(*(page.ranked for page in batch.pages), strict=True)))
    user, rank = (np.arange(lengths.max()) < lengths[:, None]).nonzero()
    rows, restaurant = np.unique(ranked.rows, return_inverse=True)
    restaurants = [snapshot.restaurant(row) for row in rows.tolist()]
    score, threshold = ranked.score.astype(float), snapshot.model.threshold

    def texts(values: Sequence[str | None], indices: Any) -> Any:
        cells = list(map(escape_formula, values)) if for_spreadsheets else values
        return pa.array(cells, pa.string()).take(indices)

    def flags(values: Any) -> Any:
        return texts(["False", "True"], values.astype(np.int8)) if for_spreadsheets else values

    columns = [
        texts(batch.user_ids, user),
        rank + 1,
        texts([each.restaurant_id for each in restaurants], restaurant),
        texts([each.name for each in restaurants], restaurant),
        texts([each.city for each in restaurants], restaurant),
        texts([", ".join(each.categories) or None for each in restaurants], restaurant),
        ranked.relevance.astype(float),
        pa.nulls(len(score)) if threshold is None else score,
        pa.nulls(len(score)) if threshold is None else flags(score >= threshold),
        flags(np.array([profile.is_known for profile in batch.profiles])[user]),
        pa.repeat(snapshot.version.name, len(score)),
    ]
    return pa.table(columns, SCHEMA.names)
