"""Finds the restaurants that have drawn more people since training than their share then would bring."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Arrays, Floats
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel, Matrix, Vector
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.query import Rises
from megusta_recommender.retrieval.base import recent_likes

MOST_RISING = 256
BY_CHANCE = 2.0  # visitors, and as many standard deviations, which say nothing
PRIOR_STRENGTH = 5.0  # visitors' worth of "no change"


@dataclass(frozen=True)
class UsualShares(Arrays):
    """Holds each restaurant's share of the recent likes at training."""

    share: Floats  # [rows]

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        likes = interactions.derive(recent_likes)
        return cls((likes / likes.sum()).astype(np.float32))

    def rises(self, rows: Codes, visitors: Vector, fading: float) -> Rises | None:
        """Compares recent visitors with those expected. `fading` is what is left of them at the query.

        The factor is 1 + surplus / (expected + `PRIOR_STRENGTH`), for the surplus beyond what chance brings.
        """
        rises = Rises(*_rises(self.share, rows, visitors, fading))
        return rises if len(rises.rows) else None


@Kernel
def _rises(share: Vector, rows: Codes, visitors: Vector, fading: float) -> tuple[Codes, Vector]:
    factors, total = np.empty(len(rows), np.float32), 0.0
    for count in visitors:
        total += count * fading
    for at, row in enumerate(rows):
        expected = total * share[min(row, len(share) - 1)]
        surplus = visitors[at] * fading - expected - BY_CHANCE * (1 + np.sqrt(expected))
        factors[at] = 1 + surplus / (expected + PRIOR_STRENGTH) if surplus > 0 else -np.inf
    order = arg_top_k(factors, MOST_RISING)
    return rows[order], factors[order]


@Kernel
def relevance_after_rises(rows: Codes, factors: Vector, candidates: CodeMatrix, relevance: Matrix) -> Matrix:
    """Returns [B, K]: relevance, with its odds times each risen restaurant's factor."""
    raised = relevance.copy()
    for person in range(len(candidates)):
        for at, row in enumerate(rows):
            for slot in range(candidates.shape[1]):
                if candidates[person, slot] == row:
                    raised[person, slot] *= factors[at] / (1 + (factors[at] - 1) * relevance[person, slot])
    return raised
