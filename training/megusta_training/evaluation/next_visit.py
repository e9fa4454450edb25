"""Ranks each held-out visit from the query as it stood, by a model or by a simple baseline."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows, padded
from megusta_recommender.core.linalg import top_k
from megusta_recommender.core.query import Query
from megusta_recommender.core.recent_events import AGE, VISIT_NUMBER
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.ranking.lists import rank_alike
from megusta_recommender.ranking.model import Model
from megusta_recommender.schemas.requests import RecommendationsRequest
from megusta_training.dataset.replay import Replay
from megusta_training.evaluation.holdout import Predictions, TestSet
from megusta_training.evaluation.metrics import TOP

VISITS_AT_ONCE = 500
OWN_VISITS, HALF_LIFE = "own visits", 30  # days

Lister = Callable[[Query], Rows]  # returns [B, at most TOP]


def with_model_ranks(
    predictions: Predictions, test: TestSet, model: Model, users: Rows, restaurants: Rows
) -> Predictions:
    """Adds a model's ranks. `users` and `restaurants` give its row for each of the test set's, or -1."""
    if not (replay := test.replay):
        return predictions
    known = restaurants[replay.log.restaurant] >= 0
    log = replay.log.only(known)
    rankable = known[replay.entries]
    replay = Replay(
        replace(log, restaurant=restaurants[log.restaurant]),
        replay.scale,
        known.cumsum()[replay.entries[rankable]] - 1,
    )

    def lister(unlisted: Mask, include_visited: bool) -> Lister:
        allowed = RowSet.of(restaurants[~unlisted & (restaurants >= 0)], len(model.catalogue))
        request = RecommendationsRequest(limit=TOP, include_visited=include_visited)
        return lambda query: (
            rank_alike(model, replace(query, users=np.append(users, -1)[query.users]), request, allowed).rows
        )

    among_all, among_new = np.full((2, len(rankable)), -1)
    among_all[rankable] = _ranks(replay, lister(test.closed, True))
    among_new[np.flatnonzero(rankable)[~replay.is_return]] = _ranks(
        replay[~replay.is_return], lister(test.unlisted, False)
    )
    return replace(predictions, ranks_among_all=among_all, ranks_among_new=among_new)


def own_visits(test: TestSet) -> list[Predictions]:
    """Returns the baseline for returns, if there is a replay: a person's own count, with a half-life."""

    def lister(query: Query) -> Rows:
        assert query.events
        lists, (offsets, rows, table, _) = [], query.events
        weights = (
            np.exp2(-table[:, AGE].astype(float) / HALF_LIFE)
            * (table[:, VISIT_NUMBER] > 0)
            * ~test.closed[rows]
        )
        for own in map(slice, offsets, offsets[1:]):
            visited, visit = np.unique(rows[own][weights[own] > 0], return_inverse=True)
            lists.append(visited[np.argsort(-np.bincount(visit, weights[own][weights[own] > 0]))[:TOP]])
        return padded(lists)

    about = f"where the user has been most: a visit halves in {HALF_LIFE} days"
    return (
        [Predictions(OWN_VISITS, "baseline", about, ranks_among_all=_ranks(test.replay, lister))]
        if test.replay
        else []
    )


def with_ranks_by(
    predictions: Predictions,
    test: TestSet,
    scorer: Callable[[Rows], Callable[[Rows], NDArray[Any]]],
    base_score: NDArray[Any],
) -> Predictions:
    """Adds a baseline's ranks of first visits, in the region of the person's last visit.

    It scores by their training reviews, or by `base_score` where those say nothing.
    """
    if not (replay := test.replay):
        return predictions
    regions, region_of = test.interactions.regions, test.interactions.region
    scorer_of = cache(lambda region: scorer(regions[region]))

    def best(user: int, visited: Rows) -> Rows:
        members = regions[region_of[visited[-1]]] if len(visited) else np.arange(len(test.unlisted))
        own = scorer_of(region_of[visited[-1]])(np.array([user]))[0] if len(visited) else np.zeros(0)
        scores = own if own.any() else base_score[members]
        eligible = ~test.unlisted[members] & ~np.isin(members, visited)
        return members[eligible].take(top_k(scores[eligible].astype(np.float32), TOP))

    def lister(query: Query) -> Rows:
        own = query.histories
        return padded(list(map(best, query.users, np.split(own.restaurant, own.offsets[1:-1]))))

    ranks = np.full(len(replay), -1)
    ranks[~replay.is_return] = _ranks(replay[~replay.is_return], lister)
    return replace(predictions, ranks_among_new=ranks)


def _ranks(replay: Replay, lister: Lister) -> Rows:
    """Returns where each visit's restaurant stood in its list, from 0, or -1."""
    ranks = np.full(len(replay), -1)
    for start in range(0, len(replay), VISITS_AT_ONCE):
        visits = replay[start : start + VISITS_AT_ONCE]
        found, rank = np.nonzero(lister(visits.query()) == visits.restaurants[:, None])
        ranks[start + found] = rank
    return ranks
