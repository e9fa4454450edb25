"""Scoring many pairs of a user and a restaurant at once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from megusta_recommender.errors import InvalidRequest
from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.serving.diners import Diner, together
from megusta_recommender.serving.directory import USERS_AT_ONCE
from megusta_recommender.serving.snapshot import Snapshot


class PairScores(NamedTuple):
    """One entry a pair. Where `Score` has a null, these have NaN, and `like` has False."""

    score: Floats
    like: Mask
    relevance: Floats


def scored_pairs(
    snapshot: Snapshot, diner: Callable[[str], Diner], user_ids: Sequence[str], restaurant_ids: Sequence[str]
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
        figures = snapshot.model.predict(*together([diner(user_id) for user_id in batch]), candidates)
        score[pairs], relevance[pairs] = figures.score[filled], figures.relevance[filled]

    if (threshold := snapshot.model.threshold) is None:
        return PairScores(np.full_like(score, np.nan), np.zeros(len(rows), bool), relevance)
    return PairScores(score, score.astype(float) >= threshold, relevance)
