"""Varies lists: by maximal marginal relevance (MMR), and by keeping one chain from filling them."""

from collections.abc import Iterable

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.ranking.lists import ServedModel

OPENING = 5  # a list does not open with this many branches of one chain
MMR_DEPTH = 50  # how many of a long list's restaurants are picked for variety
MMR_POOL = 100  # the most relevant, from which they are picked
MMR_RANGE = 5.0  # a restaurant this much less relevant, in natural logs, has lost as much as a twin does


def opening_chain(chains: list[int]) -> int:
    """Returns the chain that fills a list's opening, or -1. `chains` holds each restaurant's."""
    opening = chains[:OPENING]
    return opening[0] if len(opening) == OPENING and len(set(opening)) == 1 else -1


def first_branches(chains: Rows, seen: Iterable[int]) -> Mask:
    """Marks the first restaurant of each chain that is not among `seen`, and all that are of no chain."""
    first = chains < 0
    first[np.unique(chains, return_index=True)[1]] = True
    return np.asarray(first & ((chains < 0) | ~np.isin(chains, list(seen))))


def by_marginal_relevance(
    served: ServedModel, rows: Rows, merit: Floats, diversity: float, count: int
) -> Rows:
    """Returns a new order for `rows`, which are in the order of `merit`. `count` of them will be shown.

    It picks in turn the best trade of log merit against likeness to the picks so far (Carbonell and
    Goldstein, 1998). What has no merit stays last.
    """
    size = min(int(np.count_nonzero(merit)), MMR_POOL)
    if not size:
        return np.arange(len(rows))
    likeness = _Likeness(served, rows[:size])
    gain = (1 - diversity) * np.log(merit[:size].astype(float)) / MMR_RANGE
    nearest, picks = np.zeros(size), []
    for _ in range(min(MMR_DEPTH, count, size)):
        picks.append(pick := int((gain - diversity * nearest).argmax()))
        gain[pick] = -np.inf
        nearest = np.maximum(nearest, likeness.to(pick))
    return np.append(picks, np.delete(np.arange(len(rows)), picks))


class _Likeness:
    """Measures from 0 to 1 how alike restaurants are, by chain, categories and the model's similarity."""

    def __init__(self, served: ServedModel, rows: Rows) -> None:
        self._model, self._rows = served.model, rows
        self._chains = self._model.catalogue.chain[rows]
        self._categories = [
            set(map(str.casefold, served.restaurant(row).categories)) for row in rows.tolist()
        ]
        self._among = RowSet.of(rows, len(served.model.catalogue))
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
