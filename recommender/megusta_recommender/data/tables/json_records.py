"""JSON Lines, or one JSON array of objects. pyarrow's reader would round long ids and refuse mixed types."""

import json
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.tables.columns import Wanted, plain
from megusta_recommender.data.tables.opening import open_text
from megusta_recommender.data.tables.rows import batches
from megusta_recommender.data.tables.spelling import as_texts
from megusta_recommender.data.tables.table import Table

Record = dict[str, Any]
MOST_KEYS = 10_000


def json_records(file: Path, encoding: str | None = None, shape: Any = Record) -> Iterator[tuple[int, Any]]:
    """Each object as a `shape`, with its line, or its place if the file is one array."""
    decode = msgspec.json.Decoder(shape, strict=False).decode
    with open_text(file, encoding) as text:
        number = 0
        try:
            for number, line in enumerate(text, 1):
                if number == 1 and line.lstrip().startswith("["):
                    number = 0
                    yield from enumerate(msgspec.json.decode(line + text.read(), type=list[shape]), 1)
                elif not line.isspace():
                    try:
                        yield number, decode(line)
                    except msgspec.DecodeError:  # Python writes NaN, which JSON lacks
                        yield number, msgspec.convert(json.loads(line), shape, strict=False)
        except (msgspec.DecodeError, json.JSONDecodeError, RecursionError) as error:
            where = f"{file}, line {number}" if number else file
            cause = getattr(error, "msg", error)
            raise DataError(
                f"{where}: {cause}. Each line should be one JSON object, or the file one array."
            ) from None


def read_json(file: Path, wanted: Wanted, encoding: str | None, unit: str) -> Table:
    """A key may first appear on any line, so every key that could be a wanted column is gathered."""
    names = {name for ours in wanted.aliases for name in wanted.names(ours)}
    lines = array("q")
    keys: dict[str, None] = {}
    chunks: dict[str, list[pa.Array]] = {}
    for batch in batches(json_records(file, encoding)):
        numbers, records = zip(*batch, strict=True)
        keys |= dict.fromkeys(chain.from_iterable(records))
        if len(keys) > MOST_KEYS:
            raise DataError(f"{file} has more than {MOST_KEYS:,} keys. Each object should be one row.")
        for key in (key for key in keys if plain(key) in names):
            earlier = chunks.setdefault(key, [pa.nulls(len(lines), pa.string())])
            earlier.append(as_texts([record.get(key) for record in records]))
        lines.extend(numbers)
    if not lines:
        raise DataError(f"{file} is empty.")
    header = list(keys)
    positions = wanted.match(header, str(file))
    columns = {ours: pa.chunked_array(chunks[header[at]]) for ours, at in positions.items()}
    return Table(str(file), header, positions, columns, lines, unit)
