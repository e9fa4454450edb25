"""Generates as candidates the restaurants that have risen in live events since training."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel
from megusta_recommender.core.query import Query
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, visits_of


@dataclass(frozen=True)
class RisingRestaurants(CandidateSource):
    """Proposes those in the city of a person's last visit, the most risen first. A stranger gets them all."""

    share = 1 / 10

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        return cls()

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32] | None:
        return None if query.rises is None else _propose(batch, query.rises.rows, catalogue.city)


@Kernel
def _propose(batch: RetrievalBatch, rising: Codes, city: Codes) -> CodeMatrix:
    found = np.full((len(batch.offsets) - 1, len(rising)), -1, np.int32)
    for person, own in enumerate(found):
        visited = visits_of(batch, person)
        for rank, row in enumerate(rising):
            if not len(visited) or city[row] == city[visited[-1]]:
                own[rank] = row
    return found
