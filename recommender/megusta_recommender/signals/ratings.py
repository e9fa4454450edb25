"""How well a place is rated, and how generously a user rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import GRADE, RECENT, SURPRISE, Batch, Signal, look_up, one
from megusta_recommender.signals.sums import learned

MEASURES = ("grade", "like", "love", "hate")
LIKE = MEASURES.index("like")
SPREAD_DOUBT = 5.0  # in reviews
EDGE = -0.125  # the grade halfway between the lowest like and the highest dislike, on five stars


@helper
def measures(grade: Any) -> tuple[Any, ...]:
    """Of one grade, or of an array."""
    return grade, np.float32(grade >= 0), np.float32(grade > 0), np.float32(grade < np.float32(-0.3))


@dataclass(frozen=True)
class Ratings(Signal):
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

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.expected, self.standing, self.variance)


@helper
def habits(visited: Codes, weights: Matrix, expected: Matrix, variance: float) -> tuple[Vector, float, float]:
    """The columns from `user_grade` to `user_margin`, the user's discernment, and their ratings' spread."""
    usual, columns = expected[-1], np.zeros(11, np.float32)
    rated = recent = lately = squares = standing = sway = 0.0
    for visit, row in enumerate(visited):
        grade = weights[visit, GRADE]
        if not np.isnan(grade):
            above = grade - expected[row, 0]
            for measure, value in enumerate(measures(grade)):
                columns[measure] += value - expected[row, measure]
            rated, squares = rated + 1, squares + weights[visit, SURPRISE] ** 2
            recent, lately = recent + weights[visit, RECENT], lately + above * weights[visit, RECENT]
            standing += expected[row, 0] - usual[0]
            sway += above * (expected[row, 0] - usual[0])
    for measure in range(len(MEASURES)):
        columns[measure] /= rated + USER_SHRINKAGE
    for measure in range(LIKE, len(MEASURES)):
        rate = min(max(columns[measure] + usual[measure], 0.01), 0.99)
        columns[5 + measure] = np.log(rate / (1 - rate))
    spread = np.sqrt((squares + SPREAD_DOUBT * variance) / (rated + SPREAD_DOUBT))
    columns[4], columns[9] = lately / (recent + 1), np.log(spread)
    columns[10] = (columns[0] + usual[0] - EDGE) / spread
    # Whether this user marks well-rated places up by more than others do, or by less.
    discernment = (sway - columns[0] * standing) / (rated + USER_SHRINKAGE + 30)
    return columns, discernment, spread


@Kernel
def scored(batch: Batch, out: Block, expected: Matrix, standing: Vector, variance: Vector) -> None:
    for person in range(len(out)):
        visited, weights, _, offered = one(batch, person)
        visited, offered = learned(visited, len(expected)), learned(offered, len(expected))
        columns, discernment, spread = habits(visited, weights, expected, variance[0])
        look_up(expected, offered, out[person], 0)
        for slot, row in enumerate(offered):
            for column in range(len(columns)):
                out[person, slot, 4 + column] = columns[column]
            out[person, slot, 9] = 100 * discernment * (expected[row, 0] - expected[-1, 0])
            out[person, slot, 15] = standing[row] / spread
