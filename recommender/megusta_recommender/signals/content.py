"""What a place's photos, or its cuisines and name, say of who likes it. It needs no review of that place.

A ridge regression maps content to what reviews reveal: taste factors, popularity and rating.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import LIKED, SURPRISE, VISITED, Places, Signal, Visits

RANK = 48
RIDGE = 10.0
DIRECTIONS = ("akin", "akin_liked", "akin_surprise", "appeal", "draw", "grade")


@dataclass(frozen=True)
class Content(Signal):
    columns = (*DIRECTIONS, "blank")

    centre: Floats  # [width], the mean content of reviewed places
    factors: Floats  # [rows, rank]: what a visit to each place says of a user's taste
    to_factors: Floats  # [rank, width]
    to_standing: Floats  # [2, width]: popularity and grade

    @staticmethod
    @abstractmethod
    def of(catalogue: Catalogue) -> Floats: ...

    @classmethod
    def applies(cls, evidence: Evidence) -> bool:
        return bool(cls.of(evidence.catalogue).any())

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        from sklearn.utils.extmath import randomized_svd

        content, histories = cls.of(evidence.catalogue), evidence.histories
        interest = (1 + evidence.liked) / 2
        visits = evidence.matrix(interest / np.sqrt(histories.lengths[histories.owner] + 1))
        damping = (1 / np.sqrt(evidence.per_place(interest) + 3)).astype(np.float32)
        rank = min(RANK, *visits.shape)
        factors = randomized_svd(visits.multiply(damping), rank, n_iter=4, random_state=evidence.seed)[2].T
        factors *= np.sqrt(evidence.rows / rank)
        popularity = np.log(evidence.against_region(evidence.per_place(evidence.liked)) + 0.05)
        targets = np.column_stack([factors, popularity, evidence.expected_grade])[:-1]
        taught = (evidence.counts[:-1] > 0) & content.any(axis=1)
        centre = content[taught].sum(axis=0) / max(int(taught.sum()), 1)
        slopes = honest_slopes(content[taught] - centre, targets[taught]).astype(np.float32)
        return cls(centre, factors.astype(np.float32), slopes[:rank], slopes[rank:])

    def directions(self, visits: Visits) -> Floats:
        """[B, 6, width]: each one's product with a place's content is a column."""
        weights = visits.weights[:, [VISITED, LIKED, SURPRISE]] / (visits.totals[:, :1] + 3)
        directions = np.empty((len(weights), len(DIRECTIONS), len(self.centre)), np.float32)
        directions[:, :3] = weights @ (self.of(visits.catalogue).take(visits.rows, axis=0) - self.centre)
        taste = (weights[:, :1] + weights[:, 1:2]) @ self.factors.take(visits.learned, axis=0)
        directions[:, 3:4] = taste @ self.to_factors
        directions[:, 4:] = self.to_standing
        return directions

    def liking(self, visits: Visits) -> Floats:
        """[B, width]: the direction in which content appeals more."""
        liking: Floats = self.directions(visits)[:, [1, 2, 5]].sum(axis=1)
        return liking

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        content = self.of(candidates.catalogue)[candidates.rows].transpose(0, 2, 1)
        directions, described = self.directions(visits), content[:, :1] != 0
        scores = (directions @ content - directions @ self.centre[:, None]) * described
        return [scores, ~described]


def honest_slopes(inputs: Floats, targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """[targets, width]: ridge slopes, each target's scaled by how well it predicts places left out.

    Content that says nothing of a target so gets a slope near zero for it.
    """
    targets = targets - targets.sum(axis=0) / max(len(targets), 1)
    solver = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1]), inputs.T)
    slopes = solver @ targets
    leverage = np.einsum("ij,ji->i", inputs, solver)[:, None]
    left_out = (inputs @ slopes - leverage * targets) / (1 - leverage)
    trust = (left_out * targets).sum(axis=0) / (np.square(left_out).sum(axis=0) + 1e-12)
    return np.asarray((slopes * np.clip(trust, 0, 2)).T)


class PhotoTaste(Content):
    reason = "how its photos look"

    @staticmethod
    def of(catalogue: Catalogue) -> Floats:
        return catalogue.look


class CuisineTaste(Content):
    reason = "the kind of food it serves"

    @staticmethod
    def of(catalogue: Catalogue) -> Floats:
        return catalogue.words
