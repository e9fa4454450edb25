"""Reads a table of any form. Parquet files and frames, whose columns have types already, are read here."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import SAMPLE_ROWS, text_column
from megusta_recommender.data.formats.delimited import read_delimited
from megusta_recommender.data.formats.json_records import read_json
from megusta_recommender.data.formats.opening import (
    check_expansion,
    encoding_error,
    open_bytes,
    open_native,
    open_text,
)
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.formats.workbook import read_workbook
from megusta_recommender.data.options import DEFAULTS, ReadOptions


def read_table(source: Path | pd.DataFrame, schema: Schema, options: ReadOptions = DEFAULTS) -> Table:
    """Reads a file or frame. A file's form is told by its first bytes, as exports are often misnamed."""
    schema = schema.with_options(options)
    if not isinstance(source, Path):
        return read_frame(source, schema)
    if not source.is_file():
        raise DataError(f"{source} is not a file." if source.exists() else f"{source} does not exist.")
    sheet = options.sheet if "reviews" in schema.qualifiers else None
    with open_bytes(source) as stream:
        start = stream.read(256)
        if start.startswith(b"PAR1"):
            return read_parquet(source, schema)
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            return read_workbook(str(source), start + stream.read(), schema, sheet)
    encoding = options.encoding_of(*schema.qualifiers)
    try:
        with open_text(source, encoding) as text:
            if "\0" in (glimpse := text.read(256).lstrip()).partition("\n")[0]:
                raise UnicodeError
        if re.match(r'(\[\s*)?\{\s*"', glimpse) or re.search(r"(?i)\.(nd)?jsonl?\b", source.name):
            return read_json(source, schema, encoding, "object" if glimpse.startswith("[") else "line", sheet)
        return read_delimited(source, schema, encoding, options.separator)
    except UnicodeError as error:
        raise encoding_error(source, schema.qualifier or schema.table, encoding, start, error) from None


def read_parquet(file: Path, schema: Schema) -> Table:
    with open_native(file) as native:
        described = pq.read_metadata(native)
        empty = described.schema.to_arrow_schema().empty_table()
        header = _flatten(empty).column_names
        schema.check(header, str(file))
        unpacked = sum(described.row_group(at).total_byte_size for at in range(described.num_row_groups))
        check_expansion(str(file), native.size(), max(unpacked, 8 * described.num_rows))
        names = [header[at] for at in schema.to_load(header)]
        # As dictionaries, so that one long text in a million rows is held once.
        leaves = {leaf.path for leaf in described.schema}
        parquet = pq.ParquetFile(native, read_dictionary=leaves & set(names))
        columns = _flatten(parquet.read(names))
        first = _flatten(pa.table(next(parquet.iter_batches(SAMPLE_ROWS), empty)))
    samples = {at: text_column(first[at].to_pylist()) for at, name in enumerate(header) if name not in names}
    arrays = samples | {at: columns[name] for at, name in enumerate(header) if name in names}
    return Table(str(file), schema, header, arrays, range(1, len(columns) + 1), "row")


def read_frame(frame: pd.DataFrame, schema: Schema) -> Table:
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    name, header = f"the {schema.table} frame", [str(column) for column in frame.columns]
    schema.check(header, name)
    full = schema.to_load(header)
    arrays = {at: _column(frame.iloc[:, at], at in full) for at in range(len(header))}
    return Table(name, schema, header, arrays, range(len(frame)), "position")


def _flatten(table: pa.Table) -> pa.Table:
    """Turns each struct's fields into columns, such as `location.lat`."""
    return _flatten(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table


def _column(series: "pd.Series", in_full: bool) -> pa.ChunkedArray:
    if in_full:
        with suppress(pa.ArrowException, OverflowError):  # mixed types, paths, or ids too long for 64 bits
            return pa.table([pa.array(series, from_pandas=True)], ["values"])[0]
    series = series if in_full else series.iloc[:SAMPLE_ROWS]
    return text_column(series.astype(object).where(series.notna(), None).tolist())
