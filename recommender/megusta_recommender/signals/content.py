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
from megusta_recommender.signals.signal import LIKED, SURPRISE, Places, Signal, Visits

RANK = 32
RIDGE = 3.0


@dataclass(frozen=True)
class Content(Signal):
    columns = ("akin", "akin_liked", "akin_recent", "akin_surprise", "appeal", "draw", "grade", "blank")

    centre: Floats  # [width], the content of the mean visit
    factors: Floats  # [rows, rank], from likes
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

        content, counts = cls.of(evidence.catalogue), evidence.counts[:-1]
        histories = evidence.histories
        likes = evidence.matrix(evidence.liked / np.sqrt(histories.lengths[histories.owner] + 1))
        damping = (1 / np.sqrt(evidence.per_place(evidence.liked) + 5)).astype(np.float32)
        rank = min(RANK, *likes.shape)
        factors = randomized_svd(likes.multiply(damping), rank, random_state=evidence.seed)[2].T
        factors *= np.sqrt(evidence.rows / rank)
        popularity = np.log(evidence.against_region(evidence.per_place(evidence.liked)) + 0.05)
        targets = np.column_stack([factors, popularity, evidence.expected_grade])[:-1]
        taught = (counts > 0) & content.any(axis=1)
        inputs, targets = content[taught].astype(np.float64), targets[taught]
        inputs -= inputs.sum(axis=0) / max(len(inputs), 1)
        ridge = np.eye(content.shape[1]) * RIDGE
        slopes = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ targets).T.astype(np.float32)
        centre = (counts @ content / max(counts.sum(), 1)).astype(np.float32)
        return cls(centre, factors.astype(np.float32), slopes[:rank], slopes[rank:])

    def preferences(self, visits: Visits) -> Floats:
        """[B, 7, width]: directions whose product with a place's content gives all columns but the last."""
        damping = 1 / (visits.totals[:, :1] + 3)
        akin = visits.weights @ (self.of(visits.catalogue)[visits.rows] - self.centre) * damping
        taste = visits.weights[:, LIKED : LIKED + 1] @ self.factors[visits.learned] * damping
        standing = np.broadcast_to(self.to_standing, (len(akin), *self.to_standing.shape))
        return np.concatenate([akin, taste @ self.to_factors, standing], axis=1)

    def liking(self, visits: Visits) -> Floats:
        """[B, width]: the direction in which content appeals more."""
        preferences = self.preferences(visits)
        return preferences[:, LIKED] + preferences[:, SURPRISE] + preferences[:, -1]

    def score(self, visits: Visits, candidates: Places) -> list[NDArray[Any]]:
        content = self.of(candidates.catalogue)[candidates.rows].transpose(0, 2, 1)
        return [self.preferences(visits) @ content, content[:, :1] == 0]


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
