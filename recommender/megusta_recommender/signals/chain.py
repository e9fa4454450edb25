"""Other branches of a place's chain: whether the user went, what they thought, and what others think."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import SURPRISE, Places, Signal, Visits, by_candidate, same


@dataclass(frozen=True)
class Chain(Signal):
    reason = "how you feel about chains, and this one"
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

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        branches = same(candidates.catalogue.chain, visits.rows, candidates.rows)
        sums = visits.weights @ branches.astype(np.float32)
        habit = visits.weights[:, :1] @ self.table[visits.learned, :1] / (visits.totals[:, :1] + 3)
        surprise = sums[:, SURPRISE:] / (sums[:, :1] + 1)
        return [by_candidate(self.table, candidates), np.log1p(sums[:, :2]), surprise, habit]
