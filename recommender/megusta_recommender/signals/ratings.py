"""How well a place is rated, and how generously a user rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits, by_candidate

MEASURES = ("grade", "like", "love")


def measures(grade: Floats) -> list[NDArray[Any]]:
    return [grade, grade >= 0, grade > 0]


@dataclass(frozen=True)
class Ratings(Signal):
    reason = "how well it is rated"
    columns = (
        *(f"place_{name}" for name in MEASURES),
        *(f"user_{name}" for name in MEASURES),
        "user_like_odds",
    )

    expected: Floats  # [rows, measures]

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return not np.isnan(evidence.histories.grade).all()

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        return cls(np.stack([evidence.expected(each) for each in measures(evidence.histories.grade)], axis=1))

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        given = np.array(measures(visits.grade), np.float32).transpose(1, 0, 2)
        rated = visits.rated[:, :, None]
        weight = rated.sum(axis=1, keepdims=True) + USER_SHRINKAGE
        leniency = (given - by_candidate(self.expected, visits)) @ rated / weight
        like_rate = (given[:, 1:2] @ rated + USER_SHRINKAGE * self.expected[-1, 1]) / weight
        odds = np.log((like_rate + 0.01) / (1.01 - like_rate))
        return [by_candidate(self.expected, candidates), leniency, odds]
