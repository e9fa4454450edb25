"""Ranks and scores for many users at once, a batch at a time."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from megusta_common.errors import InvalidRequest
from megusta_common.threads import thread_map
from megusta_recommender.api.queries import build_query
from megusta_recommender.core.arrays import Floats, Mask, padded
from megusta_recommender.core.kernels import CodeMatrix
from megusta_recommender.core.query import UserProfile
from megusta_recommender.data.dataset import today
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import USERS_AT_ONCE, UserLookup
from megusta_recommender.ranking.feed import Page, Plan, rank_pages
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.schemas.requests import ListRequest, RecommendationsRequest

THREADS = min(os.cpu_count() or 1, 4)  # more would wait for the one that looks users up


class ListBatch(NamedTuple):
    """The lists of a batch of users."""

    snapshot: Snapshot
    user_ids: tuple[str, ...]
    profiles: tuple[UserProfile, ...]
    pages: list[Page]
    request: RecommendationsRequest


def rank_in_batches(
    snapshot: Snapshot, users: Iterator[tuple[str, UserProfile]], request: RecommendationsRequest
) -> Iterator[ListBatch]:
    """Yields a list for each of `users` under the same request, ranking batches in threads."""
    rules = snapshot.rules_for(request, today() if request.at is None else request.day)
    usual = Plan(request, snapshot.allowed(request, (), rules), request.limit, rules=rules)

    def plan_for(profile: UserProfile) -> Plan:
        if not profile.preferences:
            return usual
        return usual._replace(
            allowed=snapshot.allowed(request, [profile], rules), liked=snapshot.liked_factors(profile)
        )

    def rank_batch(batch: list[tuple[str, UserProfile]]) -> ListBatch:
        user_ids, profiles = zip(*batch, strict=True)
        pages = rank_pages(
            snapshot, build_query(snapshot, profiles, [request]), list(map(plan_for, profiles))
        )
        return ListBatch(snapshot, user_ids, profiles, pages, request)

    return thread_map(rank_batch, iter(lambda: list(islice(users, USERS_AT_ONCE)), []), THREADS)


def score_profiles(snapshot: Snapshot, profiles: Sequence[UserProfile], rows: CodeMatrix) -> Ranked:
    """Returns the figures of each person's restaurants, as `scores` gives them now."""
    ranked = snapshot.model.predict(build_query(snapshot, profiles, [ListRequest()]), rows)
    for person, profile in enumerate(profiles):
        if profile.preferences:
            ranked.relevance[person] = snapshot.with_preferences(ranked.take(person), profile).relevance
    return ranked


class PairScores(NamedTuple):
    """The scores of user-restaurant pairs. Where `Score` has a null, these have NaN, and `like` False."""

    score: Floats
    like: Mask
    relevance: Floats


def score_pairs(
    snapshot: Snapshot, users: UserLookup, user_ids: Sequence[str], restaurant_ids: Sequence[str]
) -> PairScores:
    """Scores each user with the restaurant at the same position."""
    if len(user_ids) != len(restaurant_ids):
        raise InvalidRequest("`user_ids` and `restaurant_ids` must be equally long.")
    rows = np.array([snapshot.listed_row(restaurant_id) for restaurant_id in restaurant_ids], np.int32)
    pairs_of = defaultdict(list)
    for pair, user_id in enumerate(user_ids):
        if rows[pair] >= 0:
            pairs_of[user_id].append(pair)

    # Users with about as many pairs go together, so that little of a batch is padding.
    by_count = iter(sorted(pairs_of, key=lambda user_id: len(pairs_of[user_id])))
    score, relevance = np.full((2, len(rows)), np.nan, np.float32)
    while batch := list(islice(by_count, USERS_AT_ONCE)):
        profiles = [profile for _, profile in users.profiles(snapshot, iter(batch))]
        pairs = padded([pairs_of[user_id] for user_id in batch])
        filled = pairs >= 0
        ranked = score_profiles(snapshot, profiles, np.where(filled, rows[pairs], -1))
        score[pairs[filled]], relevance[pairs[filled]] = ranked.score[filled], ranked.relevance[filled]

    if (threshold := snapshot.model.threshold) is None:
        return PairScores(np.full_like(score, np.nan), np.zeros(len(rows), bool), relevance)
    return PairScores(score, score.astype(float) >= threshold, relevance)
