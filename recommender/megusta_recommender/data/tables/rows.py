"""Tables that come a row at a time: finding the header, and gathering the wanted columns."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from megusta_recommender.data.tables.spelling import as_texts

HEADER_WITHIN = 50  # rows; titles and export details may stand above it
BATCH = 1 << 14

Row = tuple[int, Sequence[Any]]  # its line and its cells


def batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(rows)
    while batch := list(islice(rest, BATCH)):
        yield batch


def gather(
    rows: Iterable[Row], positions: dict[str, int]
) -> tuple[dict[str, pa.ChunkedArray], Sequence[int]]:
    """The wanted columns as text, and each row's line."""
    lines = array("q")
    chunks: dict[str, list[pa.Array]] = {ours: [] for ours in positions}
    for batch in batches(rows):
        lines.extend(line for line, _ in batch)
        for ours, at in positions.items():
            chunks[ours].append(as_texts([cells[at] for _, cells in batch]))
    return {ours: pa.chunked_array(parts, pa.string()) for ours, parts in chunks.items()}, lines
