"""Turns a column of any type into the texts that a CSV file would hold, so that every form reads alike."""

import json
import math
import unicodedata
from array import array
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.ids import PADDING
from megusta_recommender.data.values import BLANKS, ESCAPED_FORMULA

HEADER_WITHIN = 50  # rows; titles and export details may stand above it
SAMPLE_ROWS = 1000  # rows that are kept of a column that is not schema, to see what it holds
BATCH = 1 << 14

Row = tuple[int, Sequence[Any]]  # its line and its cells


def batches(rows: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, BATCH)), [])


def to_columns(rows: Iterable[Row], width: int, full: Container[int]) -> tuple[dict[int, Any], Sequence[int]]:
    """Returns the columns at the positions in `full`, a sample of the others, and each row's line."""
    lines = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    for batch in batches(rows):
        for at in (at for at in range(width) if at in full or not lines):
            chunks[at].append(
                as_texts([cells[at] for _, cells in batch[: None if at in full else SAMPLE_ROWS]])
            )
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


@dataclass(frozen=True)
class Cells:
    """Row `i` holds `texts[codes[i]]`: trimmed, with composed accents, and "" where the cell is empty."""

    codes: NDArray[np.int32]
    texts: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        if pa.types.is_nested(column.type) or column.type in (pa.uuid(), pa.null()):
            column = pa.chunked_array([as_texts(list(map(as_text, column.to_pylist())))])
        encoded = column.dictionary_encode().combine_chunks()
        values = encoded.dictionary
        if pa.types.is_floating(values.type):
            values = as_texts(values.to_pylist())
        texts = pa.concat_arrays([values.cast(pa.string()).fill_null(""), pa.array([""])])
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()])
        if pc.any(pc.starts_with(texts, "'")).as_py():
            texts = pc.replace_substring_regex(texts, ESCAPED_FORMULA, r"\1")
        codes = encoded.indices.cast(pa.int32()).fill_null(len(values)).to_numpy()
        return cls(codes, pc.utf8_trim(texts, PADDING))

    def __getitem__(self, rows: NDArray[Any]) -> "Cells":
        return Cells(self.codes[rows], self.texts)

    def as_ids(self) -> "Cells":
        """Returns the same cells with each text once and in order, so that code 0 is the empty cell."""
        texts = self.texts
        if pc.all(pc.or_(pc.ends_with(texts, ".0"), pc.equal(texts, ""))).as_py():
            texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")  # they went through floats
        rank = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int32) - 1
        first = np.empty(rank.max() + 1, np.int32)
        first[rank] = np.arange(len(rank))
        return Cells(rank[self.codes], texts.take(first))

    def equals(self, text: str) -> NDArray[np.bool_]:
        return self.by_row(pc.equal(self.texts, text).to_numpy(zero_copy_only=False))

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return self.by_row(pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False))

    def by_row(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows that hold a marked text."""
        return marked[self.codes] if marked.any() else np.zeros(len(self.codes), bool)

    def numbers(
        self, parse: Callable[[str], float | None], dtype: Any = np.float64
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Each row's number, NaN where it has none, and the rows for which `parse` gave None."""
        spelled = [unicodedata.normalize("NFKC", text).casefold() for text in self.texts.to_pylist()]
        parsed = [math.nan if text in BLANKS else parse(text) for text in spelled]
        return np.array(parsed, dtype)[self.codes], self.by_row(np.array([one is None for one in parsed]))

    def to_list(self) -> list[str]:
        texts: list[str] = self.texts.take(self.codes).to_pylist()
        return texts
