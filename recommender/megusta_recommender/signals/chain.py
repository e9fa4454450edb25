"""Other branches of a place's chain: whether the user went, what they thought, and what others think."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Codes, Kernel, Matrix
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import LIKED, SURPRISE, VISITED, Batch, Signal, look_up, one
from megusta_recommender.signals.sums import learned, matches, weighted


@dataclass(frozen=True)
class Chain(Signal):
    columns = ("branches", "chain_grade", "chain_visits", "chain_liked", "chain_surprise", "chain_habit")

    table: Floats  # [rows, 2]

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        named = evidence.catalogue.chain[evidence.catalogue.chain >= 0]
        return len(np.unique(named)) < len(named)

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        codes = np.append(evidence.catalogue.chain, -1)
        _, chain = np.unique(codes, return_inverse=True)

        def of_other_branches(values: NDArray[Any]) -> NDArray[Any]:
            return np.asarray((np.bincount(chain, values)[chain] - values) * (codes >= 0))

        above = evidence.expected_grade - evidence.expected_grade[-1]
        branches = np.log1p(of_other_branches(np.ones(len(codes))))
        grade = of_other_branches(above * evidence.counts) / (of_other_branches(evidence.counts) + 20)
        return cls(np.stack([branches, grade], axis=1, dtype=np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.table, catalogue.chain)


@Kernel
def scored(batch: Batch, out: Block, table: Matrix, chain: Codes) -> None:
    for person in range(len(out)):
        visited, weights, totals, offered = one(batch, person)
        look_up(table, learned(offered, len(table)), out[person], 0)
        sums, habit = weighted(weights, matches(chain, visited, offered)), 0.0
        for row in learned(visited, len(table)):
            habit += table[row, 0] / (totals[VISITED] + 3)
        for slot in range(len(offered)):
            visits = sums[VISITED, slot]
            out[person, slot, 2] = np.log1p(visits) if visits else 0
            out[person, slot, 3] = np.log1p(sums[LIKED, slot]) if visits else 0
            out[person, slot, 4] = sums[SURPRISE, slot] / (visits + 1)
            out[person, slot, 5] = habit
