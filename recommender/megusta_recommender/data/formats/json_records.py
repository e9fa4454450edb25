"""JSON Lines, or one JSON array of objects. pyarrow's reader would round long ids and refuse mixed types."""

import json
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from megusta_recommender.data.columns import Wanted
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.opening import open_text
from megusta_recommender.data.formats.rows import SAMPLE, as_texts, batches
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.nesting import Record, arrays_in, flat_rows, header_of

MOST_KEYS = 10_000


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


def read_json(file: Path, wanted: Wanted, encoding: str | None, unit: str, sheet: str | None) -> Table:
    """A lone object's arrays are like the sheets of a workbook."""
    name, records = str(file), json_records(file, encoding)
    first = list(islice(records, 2))
    arrays = arrays_in(first[0][1], wanted) if len(first) == 1 and unit == "line" else {}
    if arrays:
        key = wanted.choose_sheet(name, list(arrays), lambda key: header_of(arrays[key], wanted), sheet)
        name, unit, first = f"{name}, key {key!r}", "object", list(enumerate(arrays.pop(key), 1))
    lines, chunks = array("q"), dict[str, list[pa.Array]]()
    for numbers, rows in flat_rows(batches(chain(first, records)), wanted):
        for key in dict.fromkeys(chain.from_iterable(rows)):  # which may first appear on any line
            chunks[key] = chunks.get(key) or [pa.nulls(len(lines), pa.string())]
        if len(chunks) > MOST_KEYS:
            raise DataError(f"{file} has more than {MOST_KEYS:,} keys. Each object should be one row.")
        full = wanted.to_load(list(chunks))
        for at, (key, column) in enumerate(chunks.items()):
            if at in full or not lines:
                column.append(as_texts([row.get(key) for row in rows[: None if at in full else SAMPLE]]))
        lines.extend(numbers)
    if not lines:
        raise DataError(f"{name} is empty.")
    wanted.check(list(chunks), name)
    loaded = dict(enumerate(map(pa.chunked_array, chunks.values())))
    return Table(name, wanted, list(chunks), loaded, lines, unit, list(arrays))
