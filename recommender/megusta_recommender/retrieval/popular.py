"""The candidates of a stranger, and what fills anyone's list when the other sources run out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel, helper
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import count_rows, first_rows, has_row, no_rows, set_row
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
        return _propose(batch, count, self.order, self._ranks)

    @cached_property
    def _ranks(self) -> Codes:
        ranks = np.empty_like(self.order)
        ranks[self.order] = np.arange(len(ranks), dtype=np.int32)
        return ranks


@helper
def _look_up(table: Codes, at: int, restaurants: int) -> int:
    """Returns the row of a rank or the rank of a row. Past the table, both run backwards from the end."""
    return int(table[at]) if at < len(table) else restaurants - 1 - (at - len(table))


@Kernel
def _propose(batch: RetrievalBatch, count: int, order: Codes, ranks: Codes) -> CodeMatrix:
    found = np.full((len(batch.offsets) - 1, count), -1, np.int32)
    for person, own in enumerate(found):
        eligible = eligible_for(batch, person)
        rank, filled, size = 0, 0, count_rows(eligible)
        while filled < count and rank < size:
            row = _look_up(order, rank, batch.restaurants)
            if has_row(eligible, row):
                own[filled], filled = row, filled + 1
            rank += 1
        if filled < min(count, size):  # so few are eligible that it is quicker to put those in order
            by_rank = no_rows(batch.restaurants)
            for row in first_rows(eligible, 0, size):
                set_row(by_rank, _look_up(ranks, row, batch.restaurants), True)
            for slot, rank in enumerate(first_rows(by_rank, 0, count)):
                own[slot] = _look_up(order, rank, batch.restaurants)
    return found
