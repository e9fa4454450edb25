"""From a query to lists: retrieves candidates and ranks them, for people one by one or for a group."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, padded
from megusta_recommender.core.linalg import top_k
from megusta_recommender.core.query import Query
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.ranking.model import Model, Ranked
from megusta_recommender.ranking.tallies import Tallies
from megusta_recommender.retrieval.base import RetrievalBatch, every_eligible
from megusta_recommender.schemas.requests import RecommendationsRequest

GROUP_CANDIDATES = 2_000  # a compromise may be nobody's favourite, so a small group retrieves widely


class ServedModel(Protocol):
    """A model with the restaurants as they are now, for arranging and explaining its lists."""

    @property
    def model(self) -> Model: ...
    @property
    def tallies(self) -> Tallies: ...
    @property
    def deleted(self) -> frozenset[int]: ...
    def restaurant(self, row: int) -> Restaurant: ...


def rank_alike(model: Model, query: Query, request: RecommendationsRequest, allowed: Mask | None) -> Ranked:
    """Returns a list for each person, where all have asked the same."""
    return model.predict(query, _candidates(model, query, request, allowed), request.limit)


def rank_each(
    model: Model, query: Query, asked: Sequence[tuple[RecommendationsRequest, Mask | None]]
) -> Ranked:
    """Returns a list for each person of `query`. `asked` holds each one's request and filter."""
    first, shared = asked[0]
    if all(
        allowed is shared and (request.limit, request.scope) == (first.limit, first.scope)
        for request, allowed in asked
    ):
        return rank_alike(model, query, first, shared)
    candidates = [
        _candidates(model, one, *own)[0] for (_, one), own in zip(query.chunks(1), asked, strict=True)
    ]
    return model.predict(query, padded(candidates), max(request.limit for request, _ in asked))


def rank_group(model: Model, query: Query, request: RecommendationsRequest, allowed: Mask | None) -> Ranked:
    """Returns one list by least misery: a restaurant counts as it does for the member who likes it least."""
    if len(query) == 1:
        return rank_alike(model, query, request, allowed).list_of(0)
    allowed = np.ones(len(model.catalogue), bool) if allowed is None else allowed.copy()
    allowed[query.dismissed()] = False
    if request.scope != "any":
        visited = np.bincount(query.histories.restaurant, minlength=len(allowed)) > 0
        allowed &= visited == (request.scope == "visited")
    if request.among is None:
        count = max(model.candidates, request.limit, GROUP_CANDIDATES // len(query))
        rows = np.setdiff1d(model.retrieve(query, count, allowed, "any"), np.array([-1], np.int32))
        if (
            np.count_nonzero(~model.disliked(query, np.tile(rows, (len(query), 1))).any(axis=0))
            < request.limit
        ):
            others = model.retrieve(query, count, _not_disliked(model, query, allowed), "any")
            rows = np.union1d(rows, others[others >= 0])
    else:
        rows = np.flatnonzero(allowed).astype(np.int32)
    each = model.predict(query, np.tile(rows, (len(query), 1)))
    return best_first(Ranked(rows, each.score.min(axis=0), each.relevance.min(axis=0)), request.limit)


def best_first(ranked: Ranked, limit: int) -> Ranked:
    return ranked.take(top_k(ranked.relevance, limit))


def _candidates(
    model: Model, query: Query, request: RecommendationsRequest, allowed: Mask | None
) -> NDArray[np.int32]:
    """Returns [B, K], padded with -1, with enough others to keep a disliked chain out of the list."""
    if request.among is not None and allowed is not None:
        batch = RetrievalBatch.of(query, allowed, request.scope, len(allowed))
        return every_eligible(batch, np.flatnonzero(allowed).astype(np.int32))
    count = max(model.candidates, request.limit)
    candidates = model.retrieve(query, count, allowed, request.scope)
    disliked = model.disliked(query, candidates)
    if np.count_nonzero(disliked) <= count - request.limit:
        return candidates
    lists = list(candidates)
    for person in np.flatnonzero(disliked.sum(axis=1) > count - request.limit).tolist():
        one = query.take(np.array([person]))
        others = model.retrieve(one, count, _not_disliked(model, one, allowed), request.scope)
        lists[person] = np.append(others, candidates[person, disliked[person]])
    return padded(lists)


def _not_disliked(model: Model, query: Query, allowed: Mask | None) -> Mask:
    """Returns the allowed restaurants whose chain none of these people has only disliked."""
    everything = np.arange(len(model.catalogue))[None]
    welcome = np.ones(everything.size, bool) if allowed is None else allowed.copy()
    for _, person in query.chunks(1):
        welcome &= ~model.disliked(person, everything)[0]
    return welcome
