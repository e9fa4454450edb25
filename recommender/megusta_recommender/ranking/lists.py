"""From a query to lists: retrieves candidates and ranks them, for people one by one or for a group."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from megusta_recommender.core.arrays import Rows, padded
from megusta_recommender.core.kernels import CodeMatrix
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.core.row_sets import RowSet, all_but
from megusta_recommender.data.dataset import Restaurant, is_dislike
from megusta_recommender.ranking.model import Model, Ranked
from megusta_recommender.ranking.preferences import LikedFactors
from megusta_recommender.ranking.tallies import Tallies
from megusta_recommender.retrieval.base import RetrievalBatch, every_eligible
from megusta_recommender.schemas.requests import RecommendationsRequest, Scope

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
    def liked_factors(self, profile: UserProfile) -> LikedFactors | None: ...


class Retrieval(NamedTuple):
    """Says which candidates a list needs."""

    limit: int
    scope: Scope
    is_exhaustive: bool  # every allowed restaurant is scored, as the request has named them

    @classmethod
    def of(cls, request: RecommendationsRequest, limit: int) -> Self:
        return cls(limit, request.scope, request.among is not None)


def rank_alike(model: Model, query: Query, request: RecommendationsRequest, allowed: RowSet | None) -> Ranked:
    """Returns each person's most relevant restaurants, where all have asked the same."""
    candidates, _ = candidates_of_each(model, query, Retrieval.of(request, request.limit), [allowed])
    return model.predict(query, candidates, request.limit)


def candidates_of_each(
    model: Model, query: Query, wanted: Retrieval, allowed: Sequence[RowSet | None]
) -> tuple[CodeMatrix, RetrievalBatch]:
    """Returns [B, K], padded with -1, with enough others to keep a disliked chain out of the list.

    `allowed` is given for each person, or once for them all, as an exhaustive retrieval needs. The batch
    comes with the candidates, for adding more under the same filters.
    """
    catalogue, count = model.catalogue, max(model.candidates, wanted.limit)
    batch = RetrievalBatch.of_filters(query, allowed, wanted.scope, len(catalogue))
    if wanted.is_exhaustive and allowed[0] is not None:
        return every_eligible(batch, allowed[0].rows()), batch
    candidates = model.retriever.retrieve_batch(batch, query, catalogue, count)
    disliked = model.disliked(query, candidates)
    if np.count_nonzero(disliked) <= count - wanted.limit:
        return candidates, batch
    lists = list(candidates)
    for person in np.flatnonzero(disliked.sum(axis=1) > count - wanted.limit).tolist():
        one, own = query.take(np.array([person])), allowed[min(person, len(allowed) - 1)]
        others = model.retrieve(one, count, _not_disliked(model, one, own), wanted.scope)
        lists[person] = np.append(others, candidates[person, disliked[person]])
    return padded(lists), batch


def rank_group(model: Model, query: Query, wanted: Retrieval, allowed: RowSet | None, extra: Rows) -> Ranked:
    """Ranks by least misery: a restaurant counts as it does for the member who likes it least.

    It returns all the candidates, the best first, and those of `extra` that are eligible are among them.
    """
    allowed = all_but(allowed, query.dismissed(), len(model.catalogue))
    if wanted.scope != "any":
        visited = RowSet.of(query.histories.restaurant, allowed.size)
        allowed = allowed & visited if wanted.scope == "visited" else allowed - visited
    if wanted.is_exhaustive:
        rows = allowed.rows()
    else:
        count = max(model.candidates, wanted.limit, GROUP_CANDIDATES // len(query))
        retrieved = model.retrieve(query, count, allowed, "any")
        rows = np.union1d(retrieved[retrieved >= 0], extra[allowed.holds(extra)])
        disliked = model.disliked(query, np.tile(rows, (len(query), 1))).any(axis=0)
        if np.count_nonzero(~disliked) < wanted.limit:
            others = model.retrieve(query, count, _not_disliked(model, query, allowed), "any")
            rows = np.union1d(rows, others[others >= 0])
    each = model.predict(query, np.tile(rows, (len(query), 1)))
    ranked = Ranked(rows, each.score.min(axis=0), each.relevance.min(axis=0))
    return ranked.take((-ranked.relevance).argsort(kind="stable"))


def _not_disliked(model: Model, query: Query, allowed: RowSet | None) -> RowSet:
    """Returns the allowed restaurants whose chain none of these people has only disliked."""
    catalogue, own = model.catalogue, query.histories
    disliked = own.restaurant[is_dislike(own.centred_rating)]
    chains = catalogue.chain[disliked]
    suspects = np.append(disliked, catalogue.branches(chains[chains >= 0]).rows())
    unwelcome = model.disliked(query, np.tile(suspects, (len(query), 1))).any(axis=0)
    return all_but(allowed, suspects[unwelcome], len(catalogue))
