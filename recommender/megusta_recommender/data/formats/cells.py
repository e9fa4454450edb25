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
from megusta_recommender.data.values import BLANKS, ESCAPED_FORMULA, clean_text, fold_case

HEADER_WITHIN = 50  # rows; titles and export details may stand above it
SAMPLE_ROWS = 1000  # rows that are kept of a column outside the schema, to see what it holds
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
    """Returns a value as a CSV file would hold it, with "" for a missing one."""
    match value:
        case int() | str():  # first, as nearly every value is one
            return str(value)
        case float() if value.is_integer():
            # Past 15 digits a float has lost some: the exponent lets a reader of ids see that.
            return str(int(value)) if abs(value) < 1e15 else f"{value:.15E}"
        case list() | tuple() | np.ndarray() if len(value) == 2 and isinstance(value[0], float):
            return f"[{value[0]}, {value[1]}]"  # a position, whose order as an array is not that of a text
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


def text_column(values: Sequence[object]) -> pa.ChunkedArray:
    return pa.chunked_array([as_texts(values)])


@dataclass(frozen=True)
class Cells:
    """Holds a column as its distinct texts, so that each is parsed once however many rows have it.

    Row `i` holds `texts[codes[i]]`, which is trimmed, has composed accents, and is "" for an empty cell.
    """

    codes: NDArray[np.int32]
    texts: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        if pa.types.is_nested(column.type) or column.type in (pa.uuid(), pa.null()):
            column = text_column(list(map(as_text, column.to_pylist())))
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

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """Returns columns of ids one after another, with one code for each id."""
        if len(parts) == 1:
            return parts[0]
        texts = pa.concat_arrays([part.texts for part in parts]).unique().sort()
        codes = [pc.index_in(part.texts, texts).to_numpy()[part.codes] for part in parts]
        return cls(np.concatenate(codes), texts)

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

    def filled(self) -> NDArray[np.bool_]:
        """Marks the rows that hold more than a blank such as `n/a`."""
        return self.by_row(np.array([bool(clean_text(text)) for text in self.texts.to_pylist()]))

    def by_row(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Turns a mask of the distinct texts into a mask of the rows."""
        return marked[self.codes] if marked.any() else np.zeros(len(self.codes), bool)

    def numbers(
        self, parse: Callable[[str], float | None], dtype: Any = np.float64
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Returns each row's number, NaN where it has none, and the rows for which `parse` gave None."""
        parsed = [
            math.nan if text in BLANKS else parse(text) for text in map(fold_case, self.texts.to_pylist())
        ]
        return np.array(parsed, dtype)[self.codes], self.by_row(np.array([one is None for one in parsed]))

    def to_list(self) -> list[str]:
        texts: list[str] = self.texts.take(self.codes).to_pylist()
        return texts
