"""Lists and scores for many users at once, a batch at a time."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from megusta_common.errors import InvalidRequest
from megusta_common.threads import in_threads
from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import USERS_AT_ONCE
from megusta_recommender.ranking.lists import rank_alike
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.ranking.variety import opening_chain, varied
from megusta_recommender.schemas.requests import RecommendationsRequest

THREADS = min(os.cpu_count() or 1, 4)  # more would wait for the one that looks users up


class Lists(NamedTuple):
    snapshot: Snapshot
    user_ids: tuple[str, ...]
    profiles: tuple[UserProfile, ...]
    ranked: Ranked  # [users, at most `limit`]


def in_batches(
    snapshot: Snapshot, everyone: Iterator[tuple[str, UserProfile]], request: RecommendationsRequest
) -> Iterator[Lists]:
    allowed = snapshot.allowed(request)
    batches = iter(lambda: list(islice(everyone, USERS_AT_ONCE)), [])
    return in_threads(lambda batch: _lists(snapshot, batch, request, allowed), batches, THREADS)


def _lists(
    snapshot: Snapshot,
    batch: list[tuple[str, UserProfile]],
    request: RecommendationsRequest,
    allowed: Mask | None,
) -> Lists:
    user_ids, profiles = zip(*batch, strict=True)
    model, query = snapshot.model, Query.of_profiles(profiles)
    ranked = rank_alike(model, query, request, allowed)
    for person, chains in enumerate(model.catalogue.chain[ranked.rows].tolist()):
        if request.diversity or opening_chain(chains) >= 0:
            own = varied(
                snapshot, ranked.list_of(person), Query.of_profiles([profiles[person]]), request, allowed
            )
            for column, figures in zip(ranked, own, strict=True):
                column[person, : len(figures)] = figures
    return Lists(snapshot, user_ids, profiles, ranked)


class PairScores(NamedTuple):
    """One entry a pair. Where `Score` has a null, these have NaN, and `like` has False."""

    score: Floats
    like: Mask
    relevance: Floats


def scored_pairs(
    snapshot: Snapshot,
    profile: Callable[[str], UserProfile],
    user_ids: Sequence[str],
    restaurant_ids: Sequence[str],
) -> PairScores:
    if len(user_ids) != len(restaurant_ids):
        raise InvalidRequest("`user_ids` and `restaurant_ids` must be equally long.")
    rows = np.array([snapshot.listed_row(restaurant_id) for restaurant_id in restaurant_ids], np.int32)
    pairs_of = defaultdict(list)
    for pair, user_id in enumerate(user_ids):
        if rows[pair] >= 0:
            pairs_of[user_id].append(pair)

    # Users with about as many pairs go together, so that little of a batch is padding.
    users = sorted(pairs_of, key=lambda user_id: len(pairs_of[user_id]))
    score, relevance = np.full((2, len(rows)), np.nan, np.float32)
    for start in range(0, len(users), USERS_AT_ONCE):
        batch = users[start : start + USERS_AT_ONCE]
        counts = np.array([len(pairs_of[user_id]) for user_id in batch])
        pairs = np.concatenate([pairs_of[user_id] for user_id in batch])
        filled = np.arange(counts[-1]) < counts[:, None]
        candidates = np.full(filled.shape, -1, np.int32)
        candidates[filled] = rows[pairs]
        figures = snapshot.model.predict(
            Query.of_profiles([profile(user_id) for user_id in batch]), candidates
        )
        score[pairs], relevance[pairs] = figures.score[filled], figures.relevance[filled]

    if (threshold := snapshot.model.threshold) is None:
        return PairScores(np.full_like(score, np.nan), np.zeros(len(rows), bool), relevance)
    return PairScores(score, score.astype(float) >= threshold, relevance)
