"""Which crowd a user belongs to, and whether a restaurant draws it: a plain truncated SVD of visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Codes, Kernel, Matrix
from megusta_recommender.core.linalg import add_row, dot_products, region_run_end, table_rows
from megusta_recommender.core.spectral import principal_axes
from megusta_recommender.signals.base import INTEREST, Batch, Signal, SignalSettings, unpack

RANKS = (8, 32)


@dataclass(frozen=True)
class Crowd(Signal):
    """With no smoothing over streets or chains, it tells apart two neighbours with different clienteles."""

    columns = tuple(f"rank_{rank}" for rank in RANKS)

    factors: Floats  # [rows, rank]; comparable only within a region
    region: NDArray[np.int32]

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        factors = np.zeros((interactions.rows, RANKS[-1]), np.float32)
        for members, visits in zip(interactions.regions, interactions.shared_visits, strict=True):
            if visits.nnz:
                totals = visits.sum(axis=0)
                scale = 1 / np.sqrt(totals + totals.mean() / 3)
                _, axes = principal_axes(visits.multiply(scale).tocsr(), RANKS[-1], interactions.seed)
                factors[members, : axes.shape[1]] = axes * scale[:, None] * np.sqrt(totals.sum())
        return cls(factors, interactions.region)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.factors, self.region)


@Kernel
def _score(batch: Batch, out: Block, factors: Matrix, region: Codes) -> None:
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        visited, candidates, end = table_rows(visited, len(region)), table_rows(candidates, len(region)), 0
        while end < len(candidates):
            start, end = end, region_run_end(region, candidates, end)
            crowd = np.zeros((len(RANKS), RANKS[-1]), np.float32)
            for visit, row in enumerate(visited):
                if region[row] == region[candidates[start]]:
                    for column, rank in enumerate(RANKS):
                        add_row(crowd[column, :rank], weights[visit, INTEREST], factors, row)
            lifts = dot_products(crowd, factors, candidates[start:end])
            for slot in range(start, end):
                for column in range(len(RANKS)):
                    share = max(lifts[column, slot - start], 0) / (totals[INTEREST] + 2)
                    out[person, slot, column] = np.log(np.float32(share + 0.3))
