"""Reads the ids of events and orders as hashes, since numbering millions of distinct texts is slow."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import REVIEW
from megusta_recommender.data.formats.cells import BATCH, SAMPLE_ROWS, Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.ids import PADDING
from megusta_recommender.data.kinds import CANCELLED
from megusta_recommender.data.values import BLANKS

Hashes = NDArray[np.uint64]
LAST_BYTES = 256  # of an id, which are all that is hashed


def read_event_ids(table: Table, kind: NDArray[np.int8]) -> Hashes:
    """Returns a hash of each row's `order_id`, else of its `event_id`, else of its plain `id`, and else 0."""
    hashes = np.zeros(len(kind), np.uint64)
    # A review's own id tells nothing, as an export may give an edited or repeated review a new one.
    not_reviews = (kind > REVIEW) | (kind == CANCELLED)
    for column, rows in (("order_id", True), ("event_id", True), ("review_id", not_reviews)):
        if column in table.positions and (wanted := (hashes == 0) & rows).any():
            table.refuse_rounded(column, table.cells_at(table.positions[column], SAMPLE_ROWS))
            np.copyto(hashes, _hash_column(table.columns[column]), where=wanted)
    return hashes


def _hash_column(column: pa.ChunkedArray) -> Hashes:
    blanks = _hash(
        pa.array([spell(word) for word in BLANKS for spell in (str, str.upper, str.title)] + ["NaN", "0"])
    )
    hashes = np.zeros(len(column), np.uint64)
    for start in range(0, len(column), 4 * BATCH):
        part = column[start : start + 4 * BATCH]
        if pa.types.is_dictionary(part.type):
            part = part.cast(part.type.value_type)
        if pa.types.is_integer(part.type) or part.type in (pa.string(), pa.large_string()):
            texts = pc.utf8_trim(part.cast(pa.string()).combine_chunks().fill_null(""), PADDING)
        else:
            texts = (cells := Cells.of(part)).texts.take(cells.codes)
        hashes[start : start + len(part)] = _hash(texts)
    hashes[pd.Index(hashes).isin(blanks)] = 0
    return hashes


def _hash(texts: pa.Array) -> Hashes:
    """Mixes each text in eight bytes at a time. It starts from the end, where padding leaves a hash at 0."""
    endings = pc.binary_slice(texts.cast(pa.binary()), -LAST_BYTES, 2**31 - 1).view(pa.string())
    width = pc.max(pc.binary_length(endings)).as_py() // 8 + 1
    padded = pc.ascii_rpad(endings, 8 * width, "\0").buffers()[2]
    hashes = np.zeros(len(texts), np.uint64)
    for word in np.frombuffer(padded, np.uint64, width * len(texts)).reshape(-1, width).T[::-1]:
        hashes = pd.util.hash_array(hashes ^ word)
    return hashes
