"""Reordering a list's candidates for variety, before the cut to `limit`. A list never gets shorter."""

from collections.abc import Sequence

import numpy as np

from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.requests import RecommendationsRequest
from megusta_recommender.serving.diners import Diner
from megusta_recommender.serving.ranking import Ranked, rank_group
from megusta_recommender.serving.snapshot import Snapshot

OPENING = 5  # a list does not open with this many branches of one chain
VARIED = 50  # how much of a long list is varied
VARIED_FROM = 1_000  # and from how many of the best candidates


def varied(
    snapshot: Snapshot,
    ranked: Ranked,
    diners: Sequence[Diner],
    request: RecommendationsRequest,
    allowed: Mask | None,
) -> Ranked:
    if request.diversity == 0:
        return ranked
    if request.diversity and len(ranked.rows):
        ranked = ranked.take(_by_marginal_relevance(snapshot, ranked, request.diversity, request.limit))
    chains = snapshot.model.catalogue.chain
    opening = chains[ranked.rows[:OPENING]].tolist()
    if request.limit < OPENING or len(opening) < OPENING or opening[0] == -1 or len(set(opening)) > 1:
        return ranked

    others = np.flatnonzero(chains[ranked.rows] != opening[0])
    if len(others):
        rival = ranked.take(others[:1])
        ranked = ranked.take(np.delete(np.arange(len(ranked.rows)), others[0]))
    else:  # the chain has more branches than there are candidates
        elsewhere = chains != opening[0] if allowed is None else allowed & (chains != opening[0])
        rival = rank_group(snapshot.model, diners, request, elsewhere).take(slice(1))
    columns = zip(ranked, rival, strict=True)
    return Ranked(*(np.insert(column, OPENING - 1, extra) for column, extra in columns))


def _by_marginal_relevance(snapshot: Snapshot, ranked: Ranked, diversity: float, limit: int) -> Rows:
    """Picks in turn the best trade of relevance against likeness to the picks so far.

    This is maximal marginal relevance (Carbonell and Goldstein, 1998), on the logarithm of relevance.
    """
    likeness = _Likeness(snapshot, ranked.rows[:VARIED_FROM])
    merit = np.log(np.maximum(ranked.relevance[:VARIED_FROM], 1e-30))
    merit = (1 - diversity) * (merit - merit.min()) / max(np.ptp(merit), 1e-9)
    nearest = np.zeros_like(merit)
    picks = []
    for _ in range(min(limit, VARIED, len(merit))):
        picks.append(pick := int((merit - diversity * nearest).argmax()))
        merit[pick] = -np.inf
        nearest = np.maximum(nearest, likeness.to(pick))
    return np.append(picks, np.delete(np.arange(len(ranked.rows)), picks))


class _Likeness:
    """From 0 to 1, among some places: by chain, by shared categories, and by the model's own similarity."""

    def __init__(self, snapshot: Snapshot, rows: Rows) -> None:
        self._model, self._rows = snapshot.model, rows
        self._chains = self._model.catalogue.chain[rows]
        self._categories = [
            set(map(str.casefold, snapshot.restaurant(row).categories)) for row in rows.tolist()
        ]
        self._among = np.zeros(len(snapshot), bool)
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
