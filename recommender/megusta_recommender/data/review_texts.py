"""Reads what people wrote in their reviews."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from megusta_recommender.data.formats.cells import BATCH, Cells
from megusta_recommender.data.values import BLANKS


def read_texts(chunks: list[pa.Array], wanted: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Returns each wanted row's text, or "". It empties `chunks` as it goes, so no text is held twice."""
    texts, end = np.full(len(wanted), "", object), 0
    while chunks:
        chunk = chunks.pop(0)
        for part in (chunk[start : start + BATCH] for start in range(0, len(chunk), BATCH)):
            start, end = end, end + len(part)
            if pa.types.is_dictionary(part.type):  # whose slice still has every row's text
                part = part.dictionary_decode()
            found = Cells.of(pa.chunked_array([part.filter(wanted[start:end])])).to_list()
            texts[start:end][wanted[start:end]] = ["" if text.lower() in BLANKS else text for text in found]
    return texts
