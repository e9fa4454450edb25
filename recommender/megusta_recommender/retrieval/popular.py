"""The candidates of a stranger, and what fills anyone's list when the other sources run out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel
from megusta_recommender.core.query import Query
from megusta_recommender.retrieval.base import CandidateSource, RetrievalBatch, eligible_for, recent_likes


@dataclass(frozen=True)
class Popular(CandidateSource):
    """Proposes the most liked lately, and after them those added since training, the newest first."""

    order: NDArray[np.int32]  # every restaurant that training knew

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        return cls(np.argsort(-interactions.derive(recent_likes)[:-1], kind="stable").astype(np.int32))

    def propose(
        self, batch: RetrievalBatch, query: Query, catalogue: Catalogue, count: int
    ) -> NDArray[np.int32]:
        return _propose(batch, count, self.order)


@Kernel
def _propose(batch: RetrievalBatch, count: int, order: Codes) -> CodeMatrix:
    found = np.full((len(batch.offsets) - 1, count), -1, np.int32)
    for person, own in enumerate(found):
        eligible = eligible_for(batch, person)
        rank = filled = 0
        while filled < count and rank < batch.restaurants:
            row = order[rank] if rank < len(order) else batch.restaurants - 1 - (rank - len(order))
            if eligible[row]:
                own[filled], filled = row, filled + 1
            rank += 1
    return found
