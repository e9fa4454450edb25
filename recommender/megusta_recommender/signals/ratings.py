"""How well a place is rated, and how generously a user rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import RECENT, SURPRISE, Places, Signal, Visits, by_candidate

MEASURES = ("grade", "like", "love", "hate")
LIKE = MEASURES.index("like")
SPREAD_DOUBT = 5.0  # in reviews
EDGE = -0.125  # the grade halfway between the lowest like and the highest dislike, on five stars


def measures(grade: Floats) -> list[NDArray[Any]]:
    return [grade, grade >= 0, grade > 0, grade < -0.3]


@dataclass(frozen=True)
class Ratings(Signal):
    reason = "how well it is rated"
    columns = (
        *(f"{whose}_{name}" for whose in ("place", "user") for name in MEASURES),
        *("user_recent_grade", "user_discernment", "user_like_odds", "user_love_odds", "user_hate_odds"),
        *("user_spread", "user_margin", "place_margin"),
    )

    expected: Floats  # [rows, measures]
    # A fickle user's ratings say less of a place than a steady one's, and a place sways them more.
    standing: Floats  # [rows]: how far above their usual its reviewers rated it, each in their own spread
    variance: Floats  # [1], of a rating around what its user and place predict

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return not np.isnan(evidence.histories.grade).all()

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        histories = evidence.histories
        expected = np.stack([evidence.expected(each) for each in measures(histories.grade)], axis=1)
        rated, owner = ~np.isnan(histories.grade), histories.owner
        above = np.nan_to_num(histories.grade - expected[histories.place, 0])
        counts = np.bincount(owner, rated)[owner]
        leniency = np.bincount(owner, above)[owner] / (counts + USER_SHRINKAGE)
        squares = rated * (above - leniency) ** 2
        variance = (squares.sum() + 0.05) / (rated.sum() + 1)
        spread = np.sqrt(
            (np.bincount(owner, squares)[owner] + SPREAD_DOUBT * variance) / (counts + SPREAD_DOUBT)
        )
        margins = rated * (above + expected[histories.place, 0] - expected[-1, 0] - leniency) / spread
        standing = evidence.per_place(margins) / (evidence.per_place(rated) + 12)
        return cls(expected, standing.astype(np.float32), np.array([variance], np.float32))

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
        squares = np.square(visits.weights[:, SURPRISE:]).sum(axis=2, keepdims=True)
        spread = np.sqrt(
            (squares + SPREAD_DOUBT * self.variance) / (weight + (SPREAD_DOUBT - USER_SHRINKAGE))
        )
        return [
            offered,
            leniency,
            lately,
            100 * discernment * (offered[:, :1] - usual[0]),
            np.log(rates / (1 - rates)),
            np.log(spread),
            (leniency[:, :1] + (usual[0] - EDGE)) / spread,
            self.standing.take(candidates.learned)[:, None] / spread,
        ]
