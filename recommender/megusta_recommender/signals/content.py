"""Content-based signals: what photos, cuisines and a name say of who likes a restaurant, even a new one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import Block, Cube, Kernel, Matrix, Vector
from megusta_recommender.core.linalg import add_row, dot_products, table_rows
from megusta_recommender.signals.base import LIKED, RESIDUAL, VISITED, Batch, Signal, SignalSettings, unpack

# The mean content of what the user visited, liked and rated above expectation; the content that predicts
# their latent taste; and the content that predicts popularity and rating for anyone.
DIRECTIONS = ("visited", "liked", "residual", "taste", "popularity", "rating")
TASTE, POPULARITY = map(DIRECTIONS.index, ("taste", "popularity"))
BLANK = len(DIRECTIONS)
# The sum of these directions is the one in which content appeals more.
APPEAL = np.isin(DIRECTIONS, ("liked", "residual", "rating")).astype(np.float32)
INTEREST_RANK = 48


class ContentSettings(SignalSettings, frozen=True):
    ridge: Annotated[float, Meta(gt=0)] = 10.0


@dataclass(frozen=True)
class ContentAffinity(Signal):
    """A ridge regression maps content to what reviews reveal: taste factors, popularity and rating."""

    columns, default_settings, reads_content = (*DIRECTIONS, "blank"), ContentSettings(), True

    centre: Floats  # [width], the mean content of reviewed restaurants
    factors: Floats  # [rows, rank]: what a visit to each restaurant says of a user's taste
    to_factors: Floats  # [rank, width]
    to_standing: Floats  # [2, width]: popularity and rating

    @staticmethod
    @abstractmethod
    def content(catalogue: Catalogue) -> Floats: ...

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return bool(cls.content(interactions.catalogue).any())

    @classmethod
    def fit(cls, interactions: Interactions, settings: ContentSettings) -> Self:
        content, factors = cls.content(interactions.catalogue), interactions.derive(_interest_factors)
        popularity = np.log(
            interactions.against_region(interactions.per_restaurant(interactions.liked)) + 0.05
        )
        targets = np.column_stack([factors, popularity, interactions.expected_rating])[:-1]
        reviewed = (interactions.counts[:-1] > 0) & content.any(axis=1)
        centre = content[reviewed].sum(axis=0) / max(int(reviewed.sum()), 1)
        slopes = cross_validated_slopes(content[reviewed] - centre, targets[reviewed], settings.ridge)
        return cls(centre, factors, *np.split(slopes.astype(np.float32, order="C"), [factors.shape[1]]))

    def directions(self, batch: Batch, catalogue: Catalogue) -> Floats:
        """Returns [B, 6, width].

        Each one's product with a restaurant's content, less `centre`, is a column.
        """
        return _directions(
            batch, self.content(catalogue), self.centre, self.factors, self.to_factors, self.to_standing
        )

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.directions(batch, catalogue), self.content(catalogue), self.centre)


class PhotoAffinity(ContentAffinity):
    @staticmethod
    def content(catalogue: Catalogue) -> Floats:
        return catalogue.photo_features


class CuisineAffinity(ContentAffinity):
    topic = "cuisine"

    @staticmethod
    def content(catalogue: Catalogue) -> Floats:
        return catalogue.text_features


def _interest_factors(interactions: Interactions) -> Floats:
    """Returns [rows, rank]: a truncated SVD of all visits, on one footing for every region."""
    from sklearn.utils.extmath import randomized_svd

    interest, histories = (1 + interactions.liked) / 2, interactions.histories
    visits = interactions.matrix(interest / np.sqrt(histories.lengths[histories.owner] + 1))
    damping = (1 / np.sqrt(interactions.per_restaurant(interest) + 3)).astype(np.float32)
    rank = min(INTEREST_RANK, *visits.shape)
    axes = randomized_svd(visits.multiply(damping), rank, n_iter=4, random_state=interactions.seed)[2]
    return np.ascontiguousarray(axes.T * np.sqrt(interactions.rows / rank), np.float32)


def cross_validated_slopes(inputs: Floats, targets: NDArray[np.float64], ridge: float) -> NDArray[np.float64]:
    """Returns [targets, width]: ridge slopes, each target's scaled by how well it predicts rows left out.

    Content that says nothing of a target so gets a slope near zero for it.
    """
    targets = targets - targets.sum(axis=0) / max(len(targets), 1)
    solver = np.linalg.solve(inputs.T @ inputs + ridge * np.eye(inputs.shape[1]), inputs.T)
    slopes = solver @ targets
    leverage = np.einsum("ij,ji->i", inputs, solver)[:, None]
    left_out = (inputs @ slopes - leverage * targets) / (1 - leverage)
    trust = (left_out * targets).sum(axis=0) / (np.square(left_out).sum(axis=0) + 1e-12)
    return np.asarray((slopes * np.clip(trust, 0, 2)).T)


@Kernel
def _directions(
    batch: Batch, content: Matrix, centre: Vector, factors: Matrix, to_factors: Matrix, to_standing: Matrix
) -> Cube:
    directions = np.zeros((len(batch.candidates), len(DIRECTIONS), len(centre)), np.float32)
    for person, own in enumerate(directions):
        visited, weights, totals, _ = unpack(batch, person)
        share, taste = 1 / (totals[VISITED] + 3), np.zeros(len(to_factors), np.float32)
        for direction, kind in enumerate((VISITED, LIKED, RESIDUAL)):
            for visit, row in enumerate(visited):
                add_row(own[direction], weights[visit, kind] * share, content, row)
            for column in range(len(centre)):
                own[direction, column] -= totals[kind] * share * centre[column]
        for visit, row in enumerate(table_rows(visited, len(factors))):
            add_row(taste, (weights[visit, VISITED] + weights[visit, LIKED]) * share, factors, row)
        for factor in range(len(taste)):
            add_row(own[TASTE], taste[factor], to_factors, factor)
        for standing in range(len(to_standing)):
            add_row(own[POPULARITY + standing], 1, to_standing, standing)
    return directions


@Kernel
def _score(batch: Batch, out: Block, directions: Cube, content: Matrix, centre: Vector) -> None:
    for person, candidates in enumerate(batch.candidates):
        scores = dot_products(directions[person], content, candidates)
        for direction in range(len(DIRECTIONS)):
            usual = np.float32(0)
            for column in range(len(centre)):
                usual += directions[person, direction, column] * centre[column]
            for slot, row in enumerate(candidates):
                out[person, slot, direction] = scores[direction, slot] - usual if content[row, 0] else 0
        for slot, row in enumerate(candidates):
            out[person, slot, BLANK] = content[row, 0] == 0
