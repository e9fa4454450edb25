"""Finds the restaurants that have drawn more people since training than their share then would bring."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Arrays, Floats
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.core.linalg import arg_top_k
from megusta_recommender.core.query import Rises
from megusta_recommender.retrieval.base import recent_likes

MOST_RISING = 256
BY_CHANCE = 2.0  # visitors, and as many standard deviations, which say nothing
PRIOR_VISITORS = 2000.0  # in all, who go by the shares at training
LEAST_PRIOR = 0.25  # of them at any one restaurant


@dataclass(frozen=True)
class UsualShares(Arrays):
    """Holds each restaurant's share of the recent likes at training."""

    share: Floats  # [rows]

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        likes = interactions.derive(recent_likes)
        return cls((likes / likes.sum()).astype(np.float32))

    def rises(self, rows: Codes, visitors: Vector, fading: Floats) -> Rises | None:
        """Picks, of these restaurants, those with more recent visitors than their share and chance bring."""
        rises = Rises(*_rises(self.share, rows, visitors), fading)
        return rises if len(rises.rows) else None


@helper
def _factor(visitors: float, expected: float, prior: float) -> float:
    surplus = visitors - expected - BY_CHANCE * (1 + np.sqrt(expected))
    return float(1 + max(surplus, 0) / (expected + prior))


@Kernel
def _rises(share: Vector, rows: Codes, visitors: Vector) -> tuple[Codes, Vector, Vector, Vector]:
    expected, factors, total = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32), 0.0
    prior = np.empty(len(rows), np.float32)
    for count in visitors:
        total += count
    for at, row in enumerate(rows):
        own = share[min(row, len(share) - 1)]
        expected[at], prior[at] = total * own, max(PRIOR_VISITORS * own, LEAST_PRIOR)
        factor = _factor(visitors[at], expected[at], prior[at])
        factors[at] = factor if factor > 1 else -np.inf
    order = arg_top_k(factors, MOST_RISING)
    return rows[order], visitors[order], expected[order], prior[order]


@Kernel
def relevance_after_rises(rises: Rises, candidates: CodeMatrix, relevance: Matrix) -> Matrix:
    """Returns [B, K]: relevance, with its odds times 1 + surplus visitors / (expected + prior)."""
    raised = relevance.copy()
    for person, fading in enumerate(rises.fading):
        for at, row in enumerate(rises.rows):
            factor = _factor(rises.visitors[at] * fading, rises.expected[at] * fading, rises.prior[at])
            for slot in range(candidates.shape[1]):
                if candidates[person, slot] == row:
                    raised[person, slot] *= factor / (1 + (factor - 1) * relevance[person, slot])
    return raised
