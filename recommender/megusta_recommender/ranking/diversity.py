"""Re-ranks a list for diversity by maximal marginal relevance (MMR), which never changes what it holds."""

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.query import Query
from megusta_recommender.ranking.lists import ServedModel, best_first, rank_group
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.schemas.requests import RecommendationsRequest

OPENING = 5  # a list does not open with this many branches of one chain
MMR_DEPTH = 50  # how many of a long list's restaurants are re-ranked


def diversified(
    served: ServedModel,
    chosen: Ranked,
    query: Query,
    request: RecommendationsRequest,
    allowed: Mask | None,
    person: int | None = None,
) -> Ranked:
    """Returns the list in the order that `diversity` asks for, and never opening with one chain alone.

    It is the list of one `person` of the query, or else of them all as a group.
    """
    chains = served.model.catalogue.chain
    chain = opening_chain(chains[chosen.rows[:OPENING]].tolist())
    if chain < 0 and not request.diversity:
        return chosen
    if chain >= 0 and (chains[chosen.rows] == chain).all():
        # No order would help, so the best restaurant of another kind replaces the last.
        elsewhere = chains != chain if allowed is None else allowed & (chains != chain)
        asking = query if person is None else query.take(np.array([person]))
        others = rank_group(served.model, asking, request, elsewhere)
        if not len(others.rows):
            return chosen
        kept = chosen.take(slice(request.limit - 1))
        chosen = Ranked(*(np.append(column, other[:1]) for column, other in zip(kept, others, strict=True)))
        chosen = best_first(chosen, request.limit)
    if request.diversity == 0 or not len(chosen.rows):
        return chosen
    if request.diversity:
        chosen = chosen.take(_by_marginal_relevance(served, chosen, request.diversity))
    if (chain := opening_chain(chains[chosen.rows[:OPENING]].tolist())) < 0:
        return chosen
    other = np.flatnonzero(chains[chosen.rows] != chain)[:1]
    return chosen.take(np.insert(np.delete(np.arange(len(chosen.rows)), other), OPENING - 1, other))


def opening_chain(chains: list[int]) -> int:
    """Returns the chain that fills a list's opening, or -1. `chains` holds each restaurant's."""
    opening = chains[:OPENING]
    return opening[0] if len(opening) == OPENING and len(set(opening)) == 1 else -1


def _by_marginal_relevance(served: ServedModel, ranked: Ranked, diversity: float) -> Rows:
    """Picks in turn the best trade of relevance against likeness to the picks so far.

    This is maximal marginal relevance (Carbonell and Goldstein, 1998), on the logarithm of relevance.
    """
    likeness = _Likeness(served, ranked.rows)
    merit = np.log(np.maximum(ranked.relevance, 1e-30))
    merit = (1 - diversity) * (merit - merit.min()) / max(np.ptp(merit), 1e-9)
    nearest = np.zeros_like(merit)
    picks = []
    for _ in range(min(MMR_DEPTH, len(merit))):
        picks.append(pick := int((merit - diversity * nearest).argmax()))
        merit[pick] = -np.inf
        nearest = np.maximum(nearest, likeness.to(pick))
    return np.append(picks, np.delete(np.arange(len(ranked.rows)), picks))


class _Likeness:
    """Measures from 0 to 1 how alike restaurants are, by chain, categories and the model's similarity."""

    def __init__(self, served: ServedModel, rows: Rows) -> None:
        self._model, self._rows = served.model, rows
        self._chains = self._model.catalogue.chain[rows]
        self._categories = [
            set(map(str.casefold, served.restaurant(row).categories)) for row in rows.tolist()
        ]
        self._among = np.zeros(len(served.model.catalogue), bool)
        self._among[rows] = True
        self._by_row = rows.argsort()

    def to(self, pick: int) -> Floats:
        own = self._categories[pick]
        shared = np.array(
            [len(own & other) / (len(own | other) or 1) for other in self._categories], np.float32
        )
        similar = np.zeros_like(shared)
        rows, similarities = self._model.similar(int(self._rows[pick]), len(self._rows), self._among)
        similar[self._by_row[self._rows.searchsorted(rows, sorter=self._by_row)]] = similarities.clip(0, 1)
        likeness: Floats = (shared + similar) / 2 if own else similar
        likeness[(self._chains == self._chains[pick]) & (self._chains != -1)] = 1
        return likeness
