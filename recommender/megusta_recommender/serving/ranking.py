"""Drawing candidates and putting them in order, for people one by one or for a group."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Mask, Rows
from megusta_recommender.model.choosing import largest_of
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.model import Model, Ranked
from megusta_recommender.requests import RecommendationsRequest
from megusta_recommender.serving.diners import Diner, together

GROUP_CANDIDATES = 2_000  # a compromise may be nobody's favourite, so a small group draws widely


def offered(
    model: Model, histories: Histories, request: RecommendationsRequest, allowed: Mask | None
) -> NDArray[np.int32]:
    """Each history's candidates, padded with -1."""
    if request.among is None or allowed is None:
        return _drawn(model, histories, request, allowed)
    candidates = np.tile(np.flatnonzero(allowed).astype(np.int32), (len(histories), 1))
    if not request.include_visited:
        for own, (_, history) in zip(candidates, histories.parts(1), strict=True):
            own[np.isin(own, history.place)] = -1
    return candidates


def _drawn(
    model: Model, histories: Histories, request: RecommendationsRequest, allowed: Mask | None
) -> NDArray[np.int32]:
    """With so many beside those of disliked chains that those are listed only if nothing else is left."""
    count, hide_visited = max(model.candidates, request.limit), not request.include_visited
    candidates = model.draw(histories, count, allowed, hide_visited)
    disliked = model.disliked(histories, candidates)
    if np.count_nonzero(disliked) <= count - request.limit:
        return candidates
    lists = list(candidates)
    for person in np.flatnonzero(disliked.sum(axis=1) > count - request.limit).tolist():
        history = histories.take(np.array([person]))
        others = model.draw(history, count, _not_disliked(model, history, allowed), hide_visited)
        lists[person] = np.append(others, candidates[person, disliked[person]])
    return padded(lists)


def _not_disliked(model: Model, histories: Histories, allowed: Mask | None) -> Mask:
    """The allowed restaurants whose chain none of these people has only disliked."""
    everything = np.arange(len(model.catalogue))[None]
    welcome = np.ones(everything.size, bool) if allowed is None else allowed.copy()
    for _, history in histories.parts(1):
        welcome &= ~model.disliked(history, everything)[0]
    return welcome


def padded(rows: Sequence[Sequence[int] | Rows]) -> NDArray[np.int32]:
    """Lists of places as one array of candidates."""
    candidates = np.full((len(rows), max(map(len, rows))), -1, np.int32)
    for person, own in enumerate(rows):
        candidates[person, : len(own)] = own
    return candidates


def list_of(lists: Ranked, person: int, limit: int | None = None) -> Ranked:
    """Without its padding."""
    own = lists.take((person, slice(limit)))
    return own.take(own.rows >= 0) if len(own.rows) and own.rows.item(-1) < 0 else own


def rank_group(
    model: Model, diners: Sequence[Diner], request: RecommendationsRequest, allowed: Mask | None
) -> Ranked:
    """By least misery: a place counts as much as it does for the member who likes it least."""
    histories, users = together(diners)
    if len(diners) == 1:
        return list_of(
            model.predict(histories, users, offered(model, histories, request, allowed), request.limit), 0
        )
    allowed = np.ones(len(model.catalogue), bool) if allowed is None else allowed.copy()
    if not request.include_visited:
        allowed[histories.place] = False
    if request.among is None:
        count = max(model.candidates, request.limit, GROUP_CANDIDATES // len(diners))
        drawn = model.draw(histories, count, allowed, False)
        rows = np.unique(drawn[drawn >= 0])
        disliked = model.disliked(histories, np.tile(rows, (len(diners), 1))).any(axis=0)
        if np.count_nonzero(~disliked) < request.limit:
            others = model.draw(histories, count, _not_disliked(model, histories, allowed), False)
            rows = np.union1d(rows, others[others >= 0])
    else:
        rows = np.flatnonzero(allowed).astype(np.int32)
    figures = model.predict(histories, users, np.tile(rows, (len(diners), 1)))
    return best_first(Ranked(rows, figures.score.min(axis=0), figures.relevance.min(axis=0)), request.limit)


def best_first(ranked: Ranked, limit: int) -> Ranked:
    return ranked.take(largest_of(ranked.relevance, limit))
