"""The restaurants most like a given one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, unit
from megusta_recommender.core.catalogue import Catalogue, within_reach
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.linalg import top_k
from megusta_recommender.core.row_sets import InvertedLists, RowSet, all_but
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

    @cached_property
    def _regions(self) -> InvertedLists:
        return InvertedLists(self.region[:-1], len(self.region) - 1)

    def nearest(
        self, catalogue: Catalogue, row: int, count: int, allowed: RowSet | None
    ) -> tuple[NDArray[np.int32], Floats]:
        """Returns other restaurants and their similarities, the most alike first."""
        eligible, this = all_but(allowed, [row], len(catalogue)), np.array([row], np.int32)
        # Clipping takes a restaurant that was added after training to the tables' last row.
        home = self.region.take(this, mode="clip")
        local = self._regions.with_label(home.item())
        nearby, added = eligible & local.grown_to(len(catalogue)), np.arange(local.size, len(catalogue))
        others = (nearby if home >= 0 and nearby.without(added).count() >= count else eligible).rows()
        factors, own = (self.factors.take(rows, 0, mode="clip") for rows in (others, this))
        similarity = np.where(self.region.take(others, mode="clip") == home, factors @ own[0], np.float32(0))
        if (content := catalogue.content_vectors(this)[0]).any():
            similarity = (similarity + catalogue.content_vectors(others) @ content) / 2
        if catalogue.position[row].any():
            near = within_reach(catalogue.position, others, this, np.ones(1, np.float32), SAME_TOWN_KM)
            similarity -= np.abs(similarity) * (1 - near) / 2
        best = top_k(similarity, count)
        return others[best], similarity[best]
