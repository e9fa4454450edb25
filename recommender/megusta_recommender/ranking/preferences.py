"""Raises the categories that a person says they like, by less and less as their events arrive."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.query import UserProfile
from megusta_recommender.core.recent_events import CLICK_WEIGHT
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import is_visit
from megusta_recommender.ranking.model import Ranked

PRIOR_ODDS = 0.3  # that a newcomer's choice follows what they said, as against what everyone does
HALF_LIFE = 4.0  # visits
SMALLEST_SHARE = 0.005  # of the catalogue, which a rarer category is taken to have
SMALLEST_LIFT = 0.01  # below which nothing is left of them


class LikedFactors(NamedTuple):
    """Says what the odds of `relevance` are multiplied by: 1, and the lift of each liked category served."""

    lifts: list[tuple[RowSet, float]]

    def take(self, rows: Rows) -> Floats:
        factors = np.ones(len(rows), np.float32)
        for serving, lift in self.lifts:
            factors += serving.holds(rows) * lift
        return factors

    def raised(self) -> RowSet:
        return reduce(or_, [serving for serving, _ in self.lifts])


def visits_worth(profile: UserProfile) -> float:
    """Counts a person's events: a visit as one, and any other as a click."""
    if not profile.events:
        return len(profile.ratings)
    return float(np.where(is_visit(profile.events.kind), 1, CLICK_WEIGHT).sum())


def liked_factors(profile: UserProfile, categories: Sequence[RowSet]) -> LikedFactors | None:
    """Returns the factors of what a person has said they like, or None if all are 1.

    `categories` holds the restaurants of each liked one. A choice is taken to be made either as usual or
    within one of these, so a category's factor is 1 + odds / (the categories × its share of the catalogue).
    """
    assert profile.preferences
    since = max(visits_worth(profile) - profile.preferences.events_before, 0)
    odds = PRIOR_ODDS * 2 ** (-since / HALF_LIFE)
    shares = [(own, count / own.size) for own in categories if (count := own.count())]
    lifts = [(own, odds / len(shares) / max(share, SMALLEST_SHARE)) for own, share in shares]
    if max((lift for _, lift in lifts), default=0) < SMALLEST_LIFT:
        return None
    return LikedFactors(lifts)


def with_likes(ranked: Ranked, factors: LikedFactors | None) -> Ranked:
    """Returns one person's figures, with the odds of `relevance` multiplied by `factors`."""
    if factors is None:
        return ranked
    own = factors.take(ranked.rows)
    return ranked._replace(relevance=ranked.relevance * own / (1 + ranked.relevance * (own - 1)))
