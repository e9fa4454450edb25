"""Lowers the restaurants that a person has been shown again and again, and has passed over.

This is impression discounting (Lee et al., 2014). Only earlier sessions count, so lists are steady in one.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from megusta_recommender.core.query import UserProfile

SESSION_GAP, LONGEST_SESSION = 0.5 / 24, 4 / 24  # days
MEMORY, HALF_LIFE = 28, 7  # days, of an impression
FREE_IMPRESSIONS = 2.0
SINKING = 0.5  # the factor for each impression beyond those
SEEN_OF_A_LIST = 30  # few people look further, unless they ask for the next page


def fatigue_factors(shown: Iterable[tuple[float, list[str]]], session: float) -> dict[str, float]:
    """Returns the factors below 1, by restaurant id. `shown` has each earlier list, with its session."""
    sessions = defaultdict[int, set[str]](set)
    for began, restaurant_ids in shown:
        # Two workers that see a session begin together differ by a few milliseconds.
        sessions[math.floor(began / SESSION_GAP)].update(restaurant_ids[:SEEN_OF_A_LIST])
    impressions = defaultdict[str, float](float)
    for began, seen in sorted(sessions.items()):
        if (age := math.floor(session) - math.floor(began * SESSION_GAP)) <= MEMORY:
            weight = 2 ** (-age / HALF_LIFE)
            for restaurant_id in seen:
                impressions[restaurant_id] += weight
    return {id_: SINKING ** (n - FREE_IMPRESSIONS) for id_, n in impressions.items() if n > FREE_IMPRESSIONS}


def passed_over(
    factors: Mapping[str, float], profile: UserProfile, session: float, row_of: Callable[[str], int]
) -> dict[int, float]:
    """Returns the factors by row, without the restaurants where the person has been, or lately responded."""
    if not factors:
        return {}
    responded = set(profile.history.restaurant.tolist())
    if log := profile.events:
        responded.update(log.restaurant[log.day >= session - MEMORY].tolist())
    return {row: factor for id_, factor in factors.items() if (row := row_of(id_)) not in responded}
