"""A column as its distinct texts, so that each is cleaned and parsed once however many rows hold it."""

import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.formats.rows import as_text, as_texts
from megusta_recommender.data.formulas import MARKED
from megusta_recommender.data.ids import PADDING
from megusta_recommender.data.values import BLANKS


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
            texts = pc.replace_substring_regex(texts, MARKED, r"\1")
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

    def holding(self, text: str) -> NDArray[np.bool_]:
        return self.by_row(pc.equal(self.texts, text).to_numpy(zero_copy_only=False))

    def matching(self, pattern: str) -> NDArray[np.bool_]:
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
