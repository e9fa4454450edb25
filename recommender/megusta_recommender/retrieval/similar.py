"""The restaurants most like a given one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Mask, unit
from megusta_recommender.core.catalogue import Catalogue, within_reach
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.linalg import top_k
from megusta_recommender.core.spectral import SMOOTHING, SPECTRAL_RANK, spectral_factors

SAME_TOWN_KM = 25.0


@dataclass(frozen=True)
class ItemSimilarity(Arrays):
    """The mean of two cosines, of diners and of content, and up to a half less for a restaurant far away."""

    # [rows, width], at length 1: the learned embeddings, or else the spectral factors past the first, which
    # all restaurants share. They are comparable within a region.
    factors: Floats
    region: NDArray[np.int32]  # [rows]

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        if interactions.learn_embeddings:
            return cls(interactions.embeddings.restaurants, interactions.region)
        return cls(
            unit(interactions.derive(spectral_factors, SPECTRAL_RANK, SMOOTHING)[:, 1:]), interactions.region
        )

    def embedding(self, row: int) -> tuple[int, list[float]] | None:
        """Returns a restaurant's region and vector, or None if training learned nothing of it."""
        vector = self.factors[min(row, len(self.factors) - 1)]
        return (self.region.item(row), vector.tolist()) if vector.any() else None

    def nearest(
        self, catalogue: Catalogue, row: int, count: int, allowed: Mask | None
    ) -> tuple[NDArray[np.int32], Floats]:
        """Returns other restaurants and their similarities, the most alike first."""
        others = np.arange(len(catalogue)) if allowed is None else np.flatnonzero(allowed)
        others, this = others[others != row].astype(np.int32), np.array([row], np.int32)
        # Clipping takes a restaurant that was added after training to the tables' last row.
        region, home = (self.region.take(rows, mode="clip") for rows in (others, this))
        if (region == home).sum() >= count and home >= 0:
            others = others[(region == home) | (region < 0)]
        factors, own = (self.factors.take(rows, 0, mode="clip") for rows in (others, this))
        similarity = np.where(self.region.take(others, mode="clip") == home, factors @ own[0], np.float32(0))
        if (content := catalogue.content_vectors(this)[0]).any():
            similarity = (similarity + catalogue.content_vectors(others) @ content) / 2
        if catalogue.position[row].any():
            near = within_reach(catalogue.position, others, this, np.ones(1, np.float32), SAME_TOWN_KM)
            similarity -= np.abs(similarity) * (1 - near) / 2
        best = top_k(similarity, count)
        return others[best], similarity[best]
