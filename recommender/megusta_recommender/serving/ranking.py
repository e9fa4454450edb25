"""Drawing candidates and putting them in order, for people one by one or for a group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.model import Model
from megusta_recommender.requests import RecommendationsRequest
from megusta_recommender.serving.diners import Diner, together

GROUP_CANDIDATES = 2_000  # a compromise may be nobody's favourite, so a small group draws widely


class Ranked(NamedTuple):
    rows: Rows
    score: Floats
    relevance: Floats

    def take(self, positions: Rows | slice) -> "Ranked":
        return Ranked(self.rows[positions], self.score[positions], self.relevance[positions])


def rank_each(
    model: Model, diners: Sequence[Diner], request: RecommendationsRequest, allowed: Mask | None
) -> list[Ranked]:
    """Each diner's candidates, best first."""
    histories, users = together(diners)
    if request.among is None or allowed is None:
        count = max(model.candidates, request.limit)
        candidates = model.draw(histories, count, allowed, not request.include_visited)
    else:
        candidates = np.tile(np.flatnonzero(allowed).astype(np.int32), (len(diners), 1))
        if not request.include_visited:
            for offered, diner in zip(candidates, diners, strict=True):
                offered[np.isin(offered, diner.history.place)] = -1
    figures = model.predict(histories, users, candidates)
    return [
        best_first(Ranked(candidates[i], figures.score[i], figures.relevance[i])) for i in range(len(diners))
    ]


def rank_group(
    model: Model, diners: Sequence[Diner], request: RecommendationsRequest, allowed: Mask | None
) -> Ranked:
    """By least misery: a place counts as much as it does for the member who likes it least."""
    if len(diners) == 1:
        return rank_each(model, diners, request, allowed)[0]
    histories, users = together(diners)
    allowed = np.ones(len(model.catalogue), bool) if allowed is None else allowed.copy()
    if not request.include_visited:
        allowed[histories.place] = False
    if request.among is None:
        count = max(model.candidates, request.limit, GROUP_CANDIDATES // len(diners))
        drawn = model.draw(histories, count, allowed, False)
        rows = np.unique(drawn[drawn >= 0])
    else:
        rows = np.flatnonzero(allowed).astype(np.int32)
    figures = model.predict(histories, users, np.tile(rows, (len(diners), 1)))
    return best_first(Ranked(rows, figures.score.min(axis=0), figures.relevance.min(axis=0)))


def best_first(ranked: Ranked) -> Ranked:
    order = (-ranked.relevance).argsort(kind="stable")
    return ranked.take(order[ranked.rows[order] >= 0])
