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

from megusta_recommender.data.formulas import MARKED
from megusta_recommender.data.ids import PADDING
from megusta_recommender.data.tables.spelling import as_text, as_texts
from megusta_recommender.data.values import BLANKS


@dataclass(frozen=True)
class Cells:
    """Row `i` holds `texts[codes[i]]`: trimmed, with composed accents, and "" where the cell is empty."""

    codes: NDArray[np.int32]
    texts: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Cells":
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
        if column.type == pa.uuid():
            column = pa.chunked_array([as_texts(list(map(as_text, column.to_pylist())))])
        if pa.types.is_null(column.type):
            column = column.cast(pa.string())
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

    def sorted(self) -> "Cells":
        """The same cells with each text once and in order, so that code 0 is the empty cell."""
        order = pc.sort_indices(self.texts).to_numpy()
        texts = self.texts.take(order)
        fresh = np.concatenate([[True], pc.not_equal(texts[1:], texts[:-1]).to_numpy(zero_copy_only=False)])
        rank = np.empty(len(order), np.int32)
        rank[order] = np.cumsum(fresh) - 1
        return Cells(rank[self.codes], texts.filter(fresh))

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
