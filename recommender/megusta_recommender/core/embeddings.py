"""Learned embeddings, in which a person's vector is made from their history, so that new events count."""

from dataclasses import dataclass

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.kernels import Codes, Matrix, Vector, helper
from megusta_recommender.core.linalg import add_row


@dataclass(frozen=True)
class Embeddings:
    """The two tables of a two-tower model. A restaurant that it did not learn has zeros in both."""

    history: Floats  # [rows, width]: what a visit adds to a person's vector
    restaurants: Floats  # [rows, width], of length 1: a person's cosine with it says how well it suits them


@helper
def user_embedding(history: Matrix, rows: Codes, weights: Vector) -> Vector:
    """Returns the weighted sum of these rows of `history`, at length 1, or else zeros."""
    total, square = np.zeros(history.shape[1], np.float32), np.float32(0)
    for visit, row in enumerate(rows):
        add_row(total, weights[visit], history, row)
    for value in total:
        square += value * value
    for column in range(len(total)):
        total[column] /= np.sqrt(square) + np.float32(1e-9)
    return total
