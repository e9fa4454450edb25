"""Raises the categories that a person says they like, by less and less as their events arrive."""

from collections.abc import Sequence

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.core.query import UserProfile
from megusta_recommender.core.recent_events import CLICK_WEIGHT
from megusta_recommender.data.dataset import is_visit
from megusta_recommender.ranking.model import Ranked

PRIOR_ODDS = 0.3  # that a newcomer's choice follows what they said, as against what everyone does
HALF_LIFE = 4.0  # visits
SMALLEST_SHARE = 0.005  # of the catalogue, which a rarer category is taken to have
SMALLEST_LIFT = 0.01  # below which nothing is left of them


def visits_worth(profile: UserProfile) -> float:
    """Counts a person's events: a visit as one, and any other as a click."""
    if not profile.events:
        return len(profile.ratings)
    return float(np.where(is_visit(profile.events.kind), 1, CLICK_WEIGHT).sum())


def liked_factors(profile: UserProfile, categories: Sequence[Mask]) -> Floats | None:
    """Returns [restaurants], what the odds of `relevance` are multiplied by, or None if all are 1.

    `categories` marks the restaurants of each liked one. A choice is taken to be made either as usual or
    within one of these, so a category's factor is 1 + odds / (the categories × its share of the catalogue).
    """
    assert profile.preferences
    since = max(visits_worth(profile) - profile.preferences.events_before, 0)
    odds = PRIOR_ODDS * 2 ** (-since / HALF_LIFE)
    shares = [(own, np.count_nonzero(own) / len(own)) for own in categories if own.any()]
    lifts = [(own, odds / len(shares) / max(share, SMALLEST_SHARE)) for own, share in shares]
    if max((lift for _, lift in lifts), default=0) < SMALLEST_LIFT:
        return None
    factors = np.ones(len(categories[0]), np.float32)
    for own, lift in lifts:
        factors[own] += lift
    return factors


def with_likes(ranked: Ranked, factors: Floats | None) -> Ranked:
    """Returns one person's figures, with the odds of `relevance` multiplied by `factors`."""
    if factors is None:
        return ranked
    own = factors[ranked.rows]
    return ranked._replace(relevance=ranked.relevance * own / (1 + ranked.relevance * (own - 1)))
