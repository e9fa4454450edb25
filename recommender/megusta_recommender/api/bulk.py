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
from megusta_recommender.core.query import UserProfile
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import USERS_AT_ONCE, UserLookup
from megusta_recommender.ranking.diversity import diversified, opening_chain
from megusta_recommender.ranking.lists import rank_alike
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.schemas.requests import ListRequest, RecommendationsRequest

THREADS = min(os.cpu_count() or 1, 4)  # more would wait for the one that looks users up


class ListBatch(NamedTuple):
    """The lists of a batch of users, as arrays."""

    snapshot: Snapshot
    user_ids: tuple[str, ...]
    profiles: tuple[UserProfile, ...]
    ranked: Ranked  # [users, at most `limit`]
    request: RecommendationsRequest


def rank_in_batches(
    snapshot: Snapshot, users: Iterator[tuple[str, UserProfile]], request: RecommendationsRequest
) -> Iterator[ListBatch]:
    """Yields a list for each of `users` under the same request, ranking batches in threads."""
    allowed = snapshot.allowed(request)
    batches = iter(lambda: list(islice(users, USERS_AT_ONCE)), [])
    return thread_map(lambda batch: _rank_batch(snapshot, batch, request, allowed), batches, THREADS)


def _rank_batch(
    snapshot: Snapshot,
    batch: list[tuple[str, UserProfile]],
    request: RecommendationsRequest,
    allowed: Mask | None,
) -> ListBatch:
    user_ids, profiles = zip(*batch, strict=True)
    model, query = snapshot.model, build_query(snapshot, profiles, [request])
    ranked = rank_alike(model, query, request, allowed)
    for number, chains in enumerate(model.catalogue.chain[ranked.rows].tolist()):
        if request.diversity or opening_chain(chains) >= 0:
            reordered = diversified(snapshot, ranked.list_of(number), query, request, allowed, number)
            for column, values in zip(ranked, reordered, strict=True):
                column[number, : len(values)] = values
    return ListBatch(snapshot, user_ids, profiles, ranked, request)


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
        query = build_query(
            snapshot, [profile for _, profile in users.profiles(snapshot, iter(batch))], [ListRequest()]
        )
        pairs = padded([pairs_of[user_id] for user_id in batch])
        filled = pairs >= 0
        ranked = snapshot.model.predict(query, np.where(filled, rows[pairs], -1))
        score[pairs[filled]], relevance[pairs[filled]] = ranked.score[filled], ranked.relevance[filled]

    if (threshold := snapshot.model.threshold) is None:
        return PairScores(np.full_like(score, np.nan), np.zeros(len(rows), bool), relevance)
    return PairScores(score, score.astype(float) >= threshold, relevance)
