"""Writes the restaurants' embeddings as Parquet, for a warehouse or another model."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from megusta_recommender.api.export import table_file
from megusta_recommender.live.snapshot import Snapshot


def write_embeddings(snapshot: Snapshot, file: Path) -> int:
    """Writes a row for each restaurant that has a vector and is not deleted, and returns their number."""
    ids, similarity = list(snapshot.version.restaurant_ids), snapshot.model.similarity
    is_listed = np.array([snapshot.listed_row(each) == row for row, each in enumerate(ids)], bool)
    rows = np.flatnonzero(is_listed & similarity.factors[:-1].any(axis=1))
    vectors = similarity.factors[rows]
    columns = {
        "restaurant_id": pa.array(ids, pa.string()).take(rows),
        "region": similarity.region[rows],
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
        "version": pa.repeat(snapshot.version.name, len(rows)),
    }
    with table_file(file, ".parquet") as stream:
        pq.write_table(pa.table(columns), stream)
    return len(rows)
