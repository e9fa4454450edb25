"""Tables whose columns have types already: Parquet files and pandas frames."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from megusta_recommender.data.columns import Wanted
from megusta_recommender.data.formats.opening import check_expansion, open_native
from megusta_recommender.data.formats.rows import SAMPLE, as_texts
from megusta_recommender.data.formats.table import Table


def read_parquet(file: Path, wanted: Wanted) -> Table:
    with open_native(file) as native:
        described = pq.read_metadata(native)
        header = _flat(described.schema.to_arrow_schema().empty_table()).column_names
        wanted.check(header, str(file))
        unpacked = sum(described.row_group(at).total_byte_size for at in range(described.num_row_groups))
        check_expansion(str(file), native.size(), max(unpacked, 8 * described.num_rows))
        names = [header[at] for at in wanted.to_load(header)]
        # As dictionaries, so that one long text in a million rows is held once.
        parquet = pq.ParquetFile(
            native, read_dictionary={leaf.path for leaf in described.schema} & set(names)
        )
        full, first = _flat(parquet.read(names)), next(parquet.iter_batches(SAMPLE), None)
    sample = _flat(pa.table(first)) if first else full
    loaded = {at: full[name] if name in names else _texts(sample, at) for at, name in enumerate(header)}
    return Table(str(file), wanted, header, loaded, range(1, len(full) + 1), "row")


def read_frame(frame: pd.DataFrame, wanted: Wanted) -> Table:
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    name, header = f"the {wanted.table} frame", [str(column) for column in frame.columns]
    wanted.check(header, name)
    full = wanted.to_load(header)
    loaded = {at: _column(frame.iloc[:, at], at in full) for at in range(len(header))}
    return Table(name, wanted, header, loaded, range(len(frame)), "position")


def _flat(table: pa.Table) -> pa.Table:
    """A struct's fields become columns, such as `location.lat`."""
    return _flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _texts(sample: pa.Table, at: int) -> pa.ChunkedArray:
    return pa.chunked_array([as_texts(sample[at].to_pylist() if len(sample) else [])])


def _column(series: "pd.Series", in_full: bool) -> pa.ChunkedArray:
    if in_full:
        with suppress(pa.ArrowException, OverflowError):  # mixed types, paths, or ids too long for 64 bits
            return pa.table([pa.array(series, from_pandas=True)], ["values"])[0]
    series = series if in_full else series.iloc[:SAMPLE]
    return pa.chunked_array([as_texts(series.astype(object).where(series.notna(), None).tolist())])
