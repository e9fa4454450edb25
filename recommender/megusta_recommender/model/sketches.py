"""A narrow summary of places' content, for finding those alike."""

import numpy as np

from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.signals.sums import add_row

WIDTH = 32  # of the look, and again of the words


def sketch(catalogue: Catalogue, rows: Rows) -> Floats:
    return _sketched(catalogue.look, catalogue.words, rows.astype(np.int32))


@helper
def sketched(look: Matrix, words: Matrix, rows: Codes) -> Matrix:
    seen = min(look.shape[1], WIDTH)
    found = np.zeros((len(rows), seen + min(words.shape[1], WIDTH)), np.float32)
    for at, row in enumerate(rows):
        add_row(found[at, :seen], 1, look, row)
        _normalise(found[at, :seen])
        add_row(found[at, seen:], 1, words, row)
        _normalise(found[at])
    return found


@helper
def _normalise(vector: Vector) -> None:
    square = np.float32(0)
    for column in range(len(vector)):
        square += vector[column] * vector[column]
    scale = np.float32(1 / max(np.sqrt(square), 1e-9))
    for column in range(len(vector)):
        vector[column] *= scale


_sketched = Kernel(sketched)
