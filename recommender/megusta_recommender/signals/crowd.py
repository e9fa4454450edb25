"""Which crowd a user belongs to, and whether a restaurant draws it: a plain truncated SVD of visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Codes, Kernel, Matrix
from megusta_recommender.core.linalg import add_row, dot_products, run_end, table_rows, visited_regions
from megusta_recommender.core.spectral import principal_axes
from megusta_recommender.signals.base import INTEREST, Batch, Signal, SignalSettings, unpack

RANK, LARGEST_RANK = 32, 512
RESTAURANTS_A_FACTOR = 100  # a larger region has more crowds


@dataclass(frozen=True)
class Crowd(Signal):
    """With no smoothing over streets or chains, it tells apart two neighbours with different clienteles."""

    columns = ("coarse", "fine")  # by the leading quarter of the factors, and by all

    factors: Floats  # [rows, rank]; comparable only within a region
    region: NDArray[np.int32]

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        regions = interactions.regions
        ranks = np.clip([len(each) // RESTAURANTS_A_FACTOR for each in regions], RANK, LARGEST_RANK)
        factors = np.zeros((interactions.rows, ranks.max()), np.float32)
        for members, visits, rank in zip(regions, interactions.shared_visits, ranks, strict=True):
            if visits.nnz:
                totals = visits.sum(axis=0)
                scale = 1 / np.sqrt(totals + totals.mean() / 3)
                strengths, axes = principal_axes(visits.multiply(scale).tocsr(), rank, interactions.seed)
                axes *= np.minimum(strengths / strengths[:RANK][-1], 1) ** 0.25  # later ones are less sure
                factors[members, : axes.shape[1]] = axes * scale[:, None] * np.sqrt(totals.sum())
        return cls(factors, interactions.region)

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.factors, self.region)


@Kernel
def _score(batch: Batch, out: Block, factors: Matrix, region: Codes) -> None:
    ranks = (factors.shape[1] // 4, factors.shape[1])
    for person in range(len(out)):
        visited, weights, totals, candidates = unpack(batch, person)
        visited, candidates, end = table_rows(visited, len(region)), table_rows(candidates, len(region)), 0
        homes = visited_regions(region, visited, candidates)
        while end < len(candidates):
            start, end = end, run_end(homes, end)
            crowd = np.zeros((len(ranks), ranks[-1]), np.float32)
            for visit, row in enumerate(visited):
                if region[row] == homes[start]:
                    for column, rank in enumerate(ranks):
                        add_row(crowd[column, :rank], weights[visit, INTEREST], factors, row)
            lifts = dot_products(crowd, factors, candidates[start:end])
            for slot in range(start, end):
                for column in range(len(ranks)):
                    share = max(lifts[column, slot - start], 0) / (totals[INTEREST] + 2)
                    out[person, slot, column] = np.log(np.float32(share + 0.3))
