"""Which crowd a user belongs to, and whether a place draws it: a plain truncated SVD of visits.

It sees what `Taste` smooths over, as two neighbours with different clienteles.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits, same

RANKS = (8, 32)
# Sums the products of factors up to each rank.
UP_TO = (np.arange(RANKS[-1])[:, None] < np.array(RANKS)).astype(np.float32)


@dataclass(frozen=True)
class Crowd(Signal):
    reason = "it draws a crowd like you"
    columns = tuple(f"rank_{rank}" for rank in RANKS)

    factors: Floats  # [rows, rank]; comparable only within a region
    region: NDArray[np.int32]

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        from sklearn.utils.extmath import randomized_svd

        factors = np.zeros((evidence.rows, RANKS[-1]), np.float32)
        for members, visits in zip(evidence.regions, evidence.shared_visits, strict=True):
            if visits.nnz:
                totals = visits.sum(axis=0)
                scale = 1 / np.sqrt(totals + totals.mean() / 3)
                rank = min(RANKS[-1], *visits.shape)
                axes = randomized_svd(visits.multiply(scale), rank, n_iter=6, random_state=evidence.seed)[2]
                factors[members, :rank] = (axes * scale).T * np.sqrt(totals.sum())
        return cls(factors, evidence.region)

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        near = same(self.region, visits.learned, candidates.learned) * visits.interest[:, :, None]
        own = near.transpose(0, 2, 1) @ self.factors.take(visits.learned, axis=0)
        lifts = (own * self.factors.take(candidates.learned, axis=0)) @ UP_TO
        weight = visits.interest.sum(axis=1)[:, None, None] + 2
        return [np.log(np.maximum(lifts, 0) / weight + 0.3).transpose(0, 2, 1)]
