"""Reads JSON Lines or one JSON value as a table, and flattens what is nested.

The readers of pyarrow, pandas and DuckDB refuse or round ids of over 64 bits, such as Google's.
"""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from megusta_recommender.data.columns import Schema, alphanumeric
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import SAMPLE_ROWS, as_texts, batches
from megusta_recommender.data.formats.opening import open_text
from megusta_recommender.data.formats.table import Table

MOST_KEYS = 10_000
Record = dict[str, Any]
MAX_DEPTH = 4
SAMPLE_RECORDS = 100  # records, to tell how a file is nested


def json_records(file: Path, encoding: str | None = None, shape: Any = Record) -> Iterator[tuple[int, Any]]:
    """Yields each object as a `shape`, with its line, or its number if the file is one array."""
    with open_text(file, encoding) as text:
        number, first = next(((number, line) for number, line in enumerate(text, 1) if line.strip()), (0, ""))
        is_array = first.lstrip().startswith("[")
        if is_array or not first.rstrip().endswith("}"):  # one value, on any number of lines
            first += text.read()
        decoder = msgspec.json.Decoder(list[shape] if is_array else shape, strict=False)
        try:
            for number, line in enumerate(chain([first], text), number):  # noqa: B020
                if line and not line.isspace():
                    try:
                        value = decoder.decode(line)
                    except msgspec.DecodeError:  # Python writes NaN, which JSON lacks
                        value = msgspec.convert(json.loads(line.rstrip()), decoder.type, strict=False)
                    yield from enumerate(value, 1) if is_array else [(number, value)]
        except (msgspec.DecodeError, json.JSONDecodeError, RecursionError) as error:
            raise DataError(
                f"{file}, line {number + getattr(error, 'lineno', 1) - 1}: {getattr(error, 'msg', error)}. "
                "Each line should be one JSON object, or the file one array or object."
            ) from None


def read_json(file: Path, schema: Schema, encoding: str | None, unit: str, sheet: str | None) -> Table:
    """Reads the objects as rows. A lone object's arrays are like the sheets of a workbook."""
    name, records = str(file), json_records(file, encoding)
    first = list(islice(records, 2))
    arrays = arrays_in(first[0][1], schema) if len(first) == 1 and unit == "line" else {}
    if arrays:
        key = schema.choose_sheet(name, list(arrays), lambda key: header_of(arrays[key], schema), sheet)
        name, unit, first = f"{name}, key {key!r}", "object", list(enumerate(arrays.pop(key), 1))
    lines, chunks = array("q"), dict[str, list[pa.Array]]()
    for numbers, rows in flat_rows(batches(chain(first, records)), schema):
        for key in _keys(rows):  # which may first appear on any line
            chunks[key] = chunks.get(key) or [pa.nulls(len(lines), pa.string())]
        if len(chunks) > MOST_KEYS:
            raise DataError(f"{file} has more than {MOST_KEYS:,} keys. Each object should be one row.")
        full = schema.to_load(list(chunks))
        for at, (key, column) in enumerate(chunks.items()):
            if at in full or not lines:
                column.append(as_texts([row.get(key) for row in rows[: None if at in full else SAMPLE_ROWS]]))
        lines.extend(numbers)
    if not lines:
        raise DataError(f"{name} is empty.")
    schema.check(list(chunks), name)
    columns = dict(enumerate(map(pa.chunked_array, chunks.values())))
    return Table(name, schema, list(chunks), columns, lines, unit, list(arrays))


def arrays_in(record: Record, schema: Schema) -> dict[str, list[Record]]:
    """Returns the arrays of objects that a file's only object wraps, unless that object is itself data."""
    arrays = list(_arrays(record, ""))
    wraps = any(schema.fits(header_of(records, schema)) for _, records in arrays)
    return dict(arrays) if wraps or not schema.fits(header_of([record], schema)) else {}


def header_of(records: list[Record], schema: Schema) -> list[str]:
    first = records[:SAMPLE_RECORDS]
    nesting = _nesting(first, schema)
    return _keys(row for record in first for row in _rows(record, *nesting))


def flat_rows(
    batches: Iterable[list[tuple[int, Record]]], schema: Schema
) -> Iterator[tuple[Sequence[int], Sequence[Record]]]:
    """Yields each batch as line numbers and rows, with keys such as `location.lat`.

    A restaurant or user that holds an array of reviews gives a row for each. Its own keys then start with
    `restaurant.` or `user.`, so that its average `rating` is never taken for a review's.
    """
    nesting = None
    for batch in batches:
        numbers, rows = zip(*batch, strict=True)
        if nesting or {dict, list} & set(map(type, chain.from_iterable(map(dict.values, rows)))):
            nesting = nesting or _nesting(rows, schema)
            found = [(number, row) for number, record in batch for row in _rows(record, *nesting)]
            numbers, rows = tuple(number for number, _ in found), tuple(row for _, row in found)
        yield numbers, rows


def _nesting(records: Sequence[Record], schema: Schema) -> tuple[str, str]:
    """Returns the key of the array of reviews and whose array it is, or two empty texts."""
    holders = [record for record in records if any(map(_is_array, record.values()))][:SAMPLE_RECORDS]
    keys = _keys({key: None for key in record if _is_array(record[key])} for record in holders)
    if schema.table != "reviews" or not keys:
        return "", ""

    def fit(nesting: tuple[str, str]) -> tuple[bool, bool]:
        header = _keys(row for record in holders for row in _rows(record, *nesting))
        fits = schema.fits(header)
        return fits, not fits and alphanumeric(nesting[0]).startswith("reviews")

    return max([("", ""), *((key, owner) for owner in ("restaurant", "user") for key in keys)], key=fit)


def _rows(record: Record, key: str, owner: str) -> list[Record]:
    if not key:
        return [_flatten(record)]
    around = _flatten({name: value for name, value in record.items() if name != key}, f"{owner}.")
    return [around | _flatten(review) for review in record[key]] if _is_array(record.get(key)) else []


def _flatten(record: Record, prefix: str = "") -> Record:
    """Joins inner objects' keys with dots. Opening hours stay whole, as their keys are days."""
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH and not key.lower().endswith("hours"):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _arrays(record: Record, prefix: str) -> Iterator[tuple[str, list[Record]]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < MAX_DEPTH:
            yield from _arrays(value, f"{prefix}{key}.")
        elif value == [] or _is_array(value):
            yield prefix + key, value


def _is_array(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, dict) for one in value)


def _keys(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))
