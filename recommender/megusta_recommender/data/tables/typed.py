"""Tables whose columns have types already: Parquet files and pandas frames."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from megusta_recommender.data.tables.columns import Wanted
from megusta_recommender.data.tables.opening import check_expansion
from megusta_recommender.data.tables.spelling import as_texts
from megusta_recommender.data.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(name: str, stream: pa.NativeFile, wanted: Wanted) -> Table:
    size = stream.size()
    described = pq.read_metadata(stream)
    header = described.schema.to_arrow_schema().names
    positions = wanted.match(header, name)
    unpacked = sum(described.row_group(at).total_byte_size for at in range(described.num_row_groups))
    check_expansion(name, size, max(unpacked, 8 * described.num_rows))
    names = [header[at] for at in positions.values()]
    # As dictionaries, so that one long text in a million rows is held once.
    read = pq.ParquetFile(stream, read_dictionary=names).read(list(set(names)))
    columns = {ours: read[header[at]] for ours, at in positions.items()}
    return Table(name, header, positions, columns, range(1, len(read) + 1), "row")


def read_frame(frame: "pd.DataFrame", wanted: Wanted) -> Table:
    name = f"the {wanted.table} frame"
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [str(column) for column in frame.columns]
    positions = wanted.match(header, name)
    columns = {ours: _column(frame.iloc[:, at]) for ours, at in positions.items()}
    return Table(name, header, positions, columns, range(len(frame)), "position")


def _column(series: "pd.Series") -> pa.ChunkedArray:
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, paths, or ids too long for 64 bits
        values = as_texts(series.astype(object).where(series.notna(), None).tolist())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
