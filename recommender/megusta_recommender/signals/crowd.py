"""Which crowd a user belongs to, and whether a place draws it: a plain truncated SVD of visits.

It sees what `Taste` smooths over, as two neighbours with different clienteles.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Codes, Kernel, Matrix
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import INTEREST, Batch, Signal, one
from megusta_recommender.signals.sums import add_row, learned, products, run_end

RANKS = (8, 32)


@dataclass(frozen=True)
class Crowd(Signal):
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

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.factors, self.region)


@Kernel
def scored(batch: Batch, out: Block, factors: Matrix, region: Codes) -> None:
    for person in range(len(out)):
        visited, weights, totals, offered = one(batch, person)
        visited, offered, end = learned(visited, len(region)), learned(offered, len(region)), 0
        while end < len(offered):
            start, end = end, run_end(region, offered, end)
            crowd = np.zeros((len(RANKS), RANKS[-1]), np.float32)
            for visit, row in enumerate(visited):
                if region[row] == region[offered[start]]:
                    for column, rank in enumerate(RANKS):
                        add_row(crowd[column, :rank], weights[visit, INTEREST], factors, row)
            lifts = products(crowd, factors, offered[start:end])
            for slot in range(start, end):
                for column in range(len(RANKS)):
                    share = max(lifts[column, slot - start], 0) / (totals[INTEREST] + 2)
                    out[person, slot, column] = np.log(np.float32(share + 0.3))
