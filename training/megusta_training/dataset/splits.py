"""Which reviews the signals may know, and which they are asked to predict.

Dated reviews are split by time and undated ones at random. Whole restaurants are hidden too, so that the
network learns to score a restaurant with no reviews.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows, groups
from megusta_recommender.data.dataset import Reviews

WINDOW = 0.1  # the share of the dated reviews that one fold predicts
FEWEST_DAYS = 10  # with fewer distinct dates, they say when a file was exported, not when people ate


@dataclass(frozen=True)
class Fold:
    known: Mask  # by review
    asked: Mask  # by review
    hidden: Mask  # by restaurant: none of its reviews is known


def lateness(reviews: Reviews, among: Mask, region: Rows, rng: np.random.Generator) -> NDArray[np.float64]:
    """From 0 for a region's latest review towards 1 for its first; NaN without a usable date."""
    age = np.full(len(reviews), np.nan)
    dated = rng.permutation(np.flatnonzero(among & ~np.isnan(reviews.day)))
    dated = dated[np.argsort(-reviews.day[dated], kind="stable")]
    for group in groups(region[reviews.restaurant[dated]]):
        if len(np.unique(reviews.day[dated[group]])) >= FEWEST_DAYS:
            age[dated[group]] = np.arange(len(group)) / len(group)
    return age


def folds(
    reviews: Reviews, among: Mask, region: Rows, count: int, share: float, hiding: float, seed: int
) -> list[Fold]:
    """`count` folds of the reviews `among`.

    Each asks `share` of them and hides `hiding` of the restaurants.
    """
    rng = np.random.default_rng([seed, count])
    age = lateness(reviews, among, region, rng)
    dated = ~np.isnan(age)
    window = share if count == 1 else min(WINDOW, 0.6 / count)
    turn = np.where(dated, age / window, rng.permutation(len(reviews)) / len(reviews) / share) // 1
    restaurant_turn = rng.random(len(region)) // hiding if hiding else np.full(len(region), -1)
    reviewed = np.bincount(reviews.restaurant[among], minlength=len(region)) > 0
    made = []
    for number in range(count):
        hidden = reviewed & (restaurant_turn == number)
        of_hidden = hidden[reviews.restaurant]
        known = among & ~of_hidden & np.where(dated, turn > number, turn != number)
        made.append(Fold(known, among & ((turn == number) | (of_hidden & ~dated)), hidden))
    return made
