"""How well a restaurant is rated, and how generously and how steadily a user rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.interactions import USER_PRIOR_STRENGTH, Interactions
from megusta_recommender.core.kernels import Block, Codes, Kernel, Matrix, Vector, helper
from megusta_recommender.core.linalg import copy_rows, table_rows
from megusta_recommender.data.dataset import is_like
from megusta_recommender.signals.base import RATING, RECENT, RESIDUAL, Batch, Signal, SignalSettings, unpack

MEASURES = ("rating", "like", "love", "hate")
MEAN, LIKE = map(MEASURES.index, ("rating", "like"))
COLUMNS = (
    *(f"{whose}_{name}" for whose in ("restaurant", "user") for name in MEASURES),
    *("user_recent_rating", "user_discernment", "user_like_odds", "user_love_odds", "user_hate_odds"),
    *("user_deviation", "user_margin", "restaurant_margin"),
)
RESTAURANT_RATING, USER_RATING = map(COLUMNS.index, ("restaurant_rating", "user_rating"))
RECENT_RATING, DISCERNMENT, LIKE_ODDS = map(
    COLUMNS.index, ("user_recent_rating", "user_discernment", "user_like_odds")
)
DEVIATION, USER_MARGIN, RESTAURANT_MARGIN = map(
    COLUMNS.index, ("user_deviation", "user_margin", "restaurant_margin")
)
VARIANCE_PRIOR_STRENGTH = 5.0  # in reviews
EDGE = -0.125  # the centred rating halfway between the lowest like and the highest dislike, on five stars


@helper
def _measures(rating: Any) -> tuple[Any, ...]:
    """Returns the `MEASURES` of one centred rating, or of an array of them."""
    return rating, np.float32(is_like(rating)), np.float32(rating > 0), np.float32(rating < np.float32(-0.3))


@dataclass(frozen=True)
class Ratings(Signal):
    """Estimates a restaurant's quality and a user's bias, trusting steady raters more than erratic ones."""

    columns, topic = COLUMNS, "rating"

    expected: Floats  # [rows, measures]
    standing: Floats  # [rows]: how far above their usual its reviewers rated it, each in their own deviation
    variance: Floats  # [1], of a rating around what its user and restaurant predict

    @classmethod
    def applies(cls, interactions: Interactions) -> bool:
        return not np.isnan(interactions.histories.centred_rating).all()

    @classmethod
    def fit(cls, interactions: Interactions, settings: SignalSettings) -> Self:
        histories = interactions.histories
        expected = np.stack(
            [interactions.expected(each) for each in _measures(histories.centred_rating)], axis=1
        )
        rated, owner = ~np.isnan(histories.centred_rating), histories.owner
        above = np.nan_to_num(histories.centred_rating - expected[histories.restaurant, MEAN])
        counts = np.bincount(owner, rated)[owner]
        user_bias = np.bincount(owner, above)[owner] / (counts + USER_PRIOR_STRENGTH)
        squares = rated * (above - user_bias) ** 2
        variance = (squares.sum() + 0.05) / (rated.sum() + 1)
        deviation = _deviation(np.bincount(owner, squares)[owner], counts, variance)
        margins = (
            rated
            * (above + expected[histories.restaurant, MEAN] - expected[-1, MEAN] - user_bias)
            / deviation
        )
        standing = interactions.per_restaurant(margins) / (interactions.per_restaurant(rated) + 12)
        return cls(expected, standing.astype(np.float32), np.array([variance], np.float32))

    def score(self, batch: Batch, catalogue: Catalogue, out: Block) -> None:
        _score(batch, out, self.expected, self.standing, self.variance)


@helper
def _deviation(squares: Any, ratings: Any, variance: float) -> Any:
    """Returns a user's standard deviation from their squared residuals, drawn towards everyone's."""
    return np.sqrt((squares + VARIANCE_PRIOR_STRENGTH * variance) / (ratings + VARIANCE_PRIOR_STRENGTH))


@helper
def _user_columns(
    visited: Codes, weights: Matrix, expected: Matrix, variance: float
) -> tuple[Vector, float, float]:
    """Returns a row with the columns that need no candidate, the user's discernment, and their deviation."""
    usual, columns = expected[-1], np.zeros(len(COLUMNS), np.float32)
    rated = recent = lately = squares = standing = sway = 0.0
    for visit, row in enumerate(visited):
        rating = weights[visit, RATING]
        if not np.isnan(rating):
            above = rating - expected[row, MEAN]
            for measure, value in enumerate(_measures(rating)):
                columns[USER_RATING + measure] += value - expected[row, measure]
            rated, squares = rated + 1, squares + weights[visit, RESIDUAL] ** 2
            recent, lately = recent + weights[visit, RECENT], lately + above * weights[visit, RECENT]
            standing += expected[row, MEAN] - usual[MEAN]
            sway += above * (expected[row, MEAN] - usual[MEAN])
    for measure in range(len(MEASURES)):
        columns[USER_RATING + measure] /= rated + USER_PRIOR_STRENGTH
    for measure in range(LIKE, len(MEASURES)):
        rate = min(max(columns[USER_RATING + measure] + usual[measure], 0.01), 0.99)
        columns[LIKE_ODDS + measure - LIKE] = np.log(rate / (1 - rate))
    deviation = _deviation(squares, rated, variance)
    columns[RECENT_RATING], columns[DEVIATION] = lately / (recent + 1), np.log(deviation)
    columns[USER_MARGIN] = (columns[USER_RATING] + usual[MEAN] - EDGE) / deviation
    # Whether this user marks well-rated restaurants up by more than others do, or by less.
    discernment = (sway - columns[USER_RATING] * standing) / (rated + USER_PRIOR_STRENGTH + 30)
    return columns, discernment, deviation


@Kernel
def _score(batch: Batch, out: Block, expected: Matrix, standing: Vector, variance: Vector) -> None:
    for person in range(len(out)):
        visited, weights, _, candidates = unpack(batch, person)
        visited, candidates = table_rows(visited, len(expected)), table_rows(candidates, len(expected))
        columns, discernment, deviation = _user_columns(visited, weights, expected, variance[0])
        copy_rows(expected, candidates, out[person], RESTAURANT_RATING)
        for slot, row in enumerate(candidates):
            for column in range(USER_RATING, RESTAURANT_MARGIN):
                out[person, slot, column] = columns[column]
            out[person, slot, DISCERNMENT] = 100 * discernment * (expected[row, MEAN] - expected[-1, MEAN])
            out[person, slot, RESTAURANT_MARGIN] = standing[row] / deviation
