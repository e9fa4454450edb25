"""How well a place is rated, and how generously a user rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import RECENT, Places, Signal, Visits, by_candidate

MEASURES = ("grade", "like", "love", "hate")
LIKE = MEASURES.index("like")


def measures(grade: Floats) -> list[NDArray[Any]]:
    return [grade, grade >= 0, grade > 0, grade < -0.3]


@dataclass(frozen=True)
class Ratings(Signal):
    reason = "how well it is rated"
    columns = (
        *(f"{whose}_{name}" for whose in ("place", "user") for name in MEASURES),
        *("user_recent_grade", "user_discernment", "user_like_odds", "user_love_odds", "user_hate_odds"),
    )

    expected: Floats  # [rows, measures]

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return not np.isnan(evidence.histories.grade).all()

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        return cls(np.stack([evidence.expected(each) for each in measures(evidence.histories.grade)], axis=1))

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        usual = self.expected[-1, :, None]
        expected, offered = by_candidate(self.expected, visits), by_candidate(self.expected, candidates)
        above = np.array(measures(visits.grade), np.float32).transpose(1, 0, 2) - expected
        rated = visits.rated[:, :, None]
        weight = rated.sum(axis=1, keepdims=True) + USER_SHRINKAGE
        leniency = above @ rated / weight
        recent = rated * visits.weights[:, RECENT, :, None]
        lately = above[:, :1] @ recent / (recent.sum(axis=1, keepdims=True) + 1)
        # Whether this user marks well-rated places up by more than others do, or by less.
        standing = (expected[:, :1] - usual[0]) * visits.rated[:, None]
        discernment = ((above[:, :1] - leniency[:, :1]) * standing).sum(axis=2, keepdims=True) / (weight + 30)
        rates = np.clip(leniency[:, LIKE:] + usual[LIKE:], 0.01, 0.99)
        return [
            offered,
            leniency,
            lately,
            100 * discernment * (offered[:, :1] - usual[0]),
            np.log(rates / (1 - rates)),
        ]
