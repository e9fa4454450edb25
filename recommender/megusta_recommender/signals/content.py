"""What a place's photos, or its cuisines and name, say of who likes it. It needs no review of that place.

A ridge regression maps content to what reviews reveal: taste factors, popularity and rating.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.kernels import Block, Cube, Kernel, Matrix, Vector
from megusta_recommender.signals.evidence import Evidence
from megusta_recommender.signals.signal import LIKED, SURPRISE, VISITED, Batch, Signal, one
from megusta_recommender.signals.sums import add_row, learned, products

RIDGE = 10.0
DIRECTIONS = ("akin", "akin_liked", "akin_surprise", "appeal", "draw", "grade")
# The sum of these directions is the one in which content appeals more.
LIKING = np.isin(DIRECTIONS, ("akin_liked", "akin_surprise", "grade")).astype(np.float32)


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
        content, factors = cls.of(evidence.catalogue), evidence.interest_factors
        rank = factors.shape[1]
        popularity = np.log(evidence.against_region(evidence.per_place(evidence.liked)) + 0.05)
        targets = np.column_stack([factors, popularity, evidence.expected_grade])[:-1]
        taught = (evidence.counts[:-1] > 0) & content.any(axis=1)
        centre = content[taught].sum(axis=0) / max(int(taught.sum()), 1)
        slopes = honest_slopes(content[taught] - centre, targets[taught]).astype(np.float32, order="C")
        return cls(centre, factors, slopes[:rank], slopes[rank:])

    def directions(self, batch: Batch, catalogue: Catalogue) -> Floats:
        """[B, 6, width]: each one's product with a place's content, less `centre`, is a column."""
        return directed(
            batch, self.of(catalogue), self.centre, self.factors, self.to_factors, self.to_standing
        )

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        scored(batch, out, self.directions(batch, catalogue), self.of(catalogue), self.centre)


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
    @staticmethod
    def of(catalogue: Catalogue) -> Floats:
        return catalogue.look


class CuisineTaste(Content):
    @staticmethod
    def of(catalogue: Catalogue) -> Floats:
        return catalogue.words


@Kernel
def directed(
    batch: Batch, content: Matrix, centre: Vector, factors: Matrix, to_factors: Matrix, to_standing: Matrix
) -> Cube:
    directions = np.zeros((len(batch.candidates), len(DIRECTIONS), len(centre)), np.float32)
    for person, own in enumerate(directions):
        visited, weights, totals, _ = one(batch, person)
        share, taste = 1 / (totals[VISITED] + 3), np.zeros(len(to_factors), np.float32)
        for direction, kind in enumerate((VISITED, LIKED, SURPRISE)):
            for visit, row in enumerate(visited):
                add_row(own[direction], weights[visit, kind] * share, content, row)
            for column in range(len(centre)):
                own[direction, column] -= totals[kind] * share * centre[column]
        for visit, row in enumerate(learned(visited, len(factors))):
            add_row(taste, (weights[visit, VISITED] + weights[visit, LIKED]) * share, factors, row)
        for factor in range(len(taste)):
            add_row(own[3], taste[factor], to_factors, factor)
        for standing in range(len(to_standing)):
            add_row(own[4 + standing], 1, to_standing, standing)
    return directions


@Kernel
def scored(batch: Batch, out: Block, directions: Cube, content: Matrix, centre: Vector) -> None:
    for person, offered in enumerate(batch.candidates):
        scores = products(directions[person], content, offered)
        for direction in range(len(DIRECTIONS)):
            usual = np.float32(0)
            for column in range(len(centre)):
                usual += directions[person, direction, column] * centre[column]
            for slot, row in enumerate(offered):
                out[person, slot, direction] = scores[direction, slot] - usual if content[row, 0] else 0
        for slot, row in enumerate(offered):
            out[person, slot, len(DIRECTIONS)] = content[row, 0] == 0
