"""Rows of Python values as columns of the text that a CSV file would hold, so that every form reads alike."""

import json
import math
from array import array
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

HEADER_WITHIN = 50  # rows; titles and export details may stand above it
SAMPLE = 1000  # rows that are kept of a column that is not wanted, to see what it holds
BATCH = 1 << 14

Row = tuple[int, Sequence[Any]]  # its line and its cells


def batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, BATCH)), [])


def gather(rows: Iterable[Row], width: int, full: Container[int]) -> tuple[dict[int, Any], Sequence[int]]:
    """Returns the columns at the positions in `full`, a sample of the others, and each row's line."""
    lines = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    for batch in batches(rows):
        for at in (at for at in range(width) if at in full or not lines):
            chunks[at].append(as_texts([cells[at] for _, cells in batch[: None if at in full else SAMPLE]]))
        lines.extend(line for line, _ in batch)
    return {at: pa.chunked_array(chunks[at], pa.string()) for at in range(width)}, lines


def as_text(value: object) -> str:
    match value:
        case int() | str():  # first, as nearly every value is one
            return str(value)
        case float() if value.is_integer():
            # Past 15 digits a float has lost some: the exponent lets a reader of ids see that.
            return str(int(value)) if abs(value) < 1e15 else f"{value:.15E}"
        case list() | tuple() | np.ndarray():
            return ", ".join(map(as_text, value))
        case dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def as_texts(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowTypeError, pa.ArrowInvalid, UnicodeEncodeError):  # the last for half an emoji
        return pa.array([as_text(value).encode(errors="replace") for value in values], pa.string())
