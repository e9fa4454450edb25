"""Finds a restaurant's likely new customers, in two stages as for a list.

Retrieval sums, for each user, how alike the restaurant is to those that they liked. The model then ranks
the few who lead.
"""

from collections import Counter

import numpy as np

from megusta_recommender.api.bulk import score_profiles
from megusta_recommender.core.arrays import Floats, starts_of
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.data.dataset import is_dislike
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import UserLookup
from megusta_recommender.schemas.replies import Prospect
from megusta_recommender.store import queries

ALIKE = 300  # restaurants, whose diners are looked at
RANKED = 1_500  # users who are ranked, beyond the limit
MOST_LIVE_EVENTS, LIVE_RANKED = 50_000, 300  # the same, of the live store


def audience_of(snapshot: Snapshot, users: UserLookup, row: int, limit: int) -> list[Prospect]:
    """Returns users who have not been there and could be shown it, the likeliest to go and like it first."""
    alike, similarity = snapshot.model.similar(row, ALIKE, None)
    weights = np.zeros(len(snapshot), np.float32)
    weights[alike] = np.maximum(similarity, 0) ** 2 + 1e-3
    user_ids = _trained_users(snapshot, row, weights, limit) + _live_users(
        snapshot, users, row, weights, limit
    )
    found = users.profiles(snapshot, iter(dict.fromkeys(user_ids)))
    if not (new := [(user_id, profile) for user_id, profile in found if _is_new(profile, row)]):
        return []
    user_ids, profiles = [user_id for user_id, _ in new], [profile for _, profile in new]
    ranked = score_profiles(snapshot, profiles, np.full((len(profiles), 1), row, np.int32))
    score, relevance = ranked.score[:, 0].tolist(), ranked.relevance[:, 0]
    # Relevance is the chance of one visit's going there, so it is multiplied by how often a person goes out.
    affinity = relevance * np.array([len(profile.ratings) + 1 for profile in profiles])
    has_scores = snapshot.model.threshold is not None
    return [
        Prospect(user_ids[at], affinity.item(at), score[at] if has_scores else None, relevance.item(at))
        for at in (-affinity).argsort(kind="stable")[:limit].tolist()
        if relevance[at] > 0
    ]


def _trained_users(snapshot: Snapshot, row: int, weights: Floats, limit: int) -> list[str]:
    version = snapshot.version
    reviews = version.reviews
    gains = (weights[reviews.restaurant] + 1e-6) * ~is_dislike(version.scale.centred(reviews.rating))
    affinity = np.diff(np.append(0, gains.cumsum(dtype=float))[reviews.offsets])
    affinity[np.diff(starts_of(reviews.restaurant == row)[reviews.offsets]) > 0] = -np.inf
    best = (-affinity).argsort(kind="stable")[: limit + RANKED]
    return [version.user_ids[user] for user in best.tolist()]


def _live_users(snapshot: Snapshot, users: UserLookup, row: int, weights: Floats, limit: int) -> list[str]:
    """Returns those whose events since the version are at the most alike restaurants."""
    if not users.store or not snapshot.has_changes:
        return []
    weight_of = {
        snapshot.restaurant(at).restaurant_id: weights.item(at) for at in np.flatnonzero(weights).tolist()
    }
    with users.store.primary().reading() as connection:
        pairs = queries.visitors_of(connection, list(weight_of), snapshot.version.change, MOST_LIVE_EVENTS)
    affinity = Counter[str]()
    for user_id, restaurant_id in dict.fromkeys(map(tuple, pairs)):
        affinity[user_id] += weight_of[restaurant_id]  # type: ignore[assignment]
    return [user_id for user_id, _ in affinity.most_common(limit + LIVE_RANKED)]


def _is_new(profile: UserProfile, row: int) -> bool:
    if not profile.is_known or row in profile.history.restaurant:
        return False
    log = profile.events
    return not log or row not in log.restaurant or row not in Query.of_profiles([profile]).dismissed()
