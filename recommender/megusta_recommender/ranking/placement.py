"""Cuts a page out of scored candidates: the best by merit, with pinned and explored ones at their indices."""

import numpy as np

from megusta_recommender.core.kernels import Codes, Kernel, Vector
from megusta_recommender.core.linalg import arg_top_k

PROMOTED, EXPLORED = 1, 2  # an item's mark, if it is not 0


@Kernel
def as_padding(rows: Codes, unwanted: Codes) -> Codes:
    """Returns the candidates with -1 in place of the unwanted ones."""
    kept = rows.copy()
    for row in unwanted:
        for at in range(len(kept)):
            kept[at] = -1 if kept[at] == row else kept[at]
    return kept


@Kernel
def cut_page(
    rows: Codes,
    score: Vector,
    relevance: Vector,
    merit: Vector,
    boosts: Vector,
    placed: Codes,
    indices: Codes,
    pins: int,
    depth: int,
    limit: int,
) -> tuple[Codes, Vector, Vector, Codes, bool]:
    """Returns the page's rows, scores, relevances and marks, and whether any candidate is left over.

    A candidate of -1 is padding. `boosts` is by candidate, or empty. Of the rows in `placed`, the first
    `pins` are pinned and the others explored. Each goes to its index in the whole list, which this page
    enters at `depth`, or to the next that is free. One that the person dislikes has no relevance, and stays.
    """
    own, count = np.full(len(rows), -np.inf, np.float32), 0
    for at, row in enumerate(rows):
        if row >= 0:
            own[at], count = merit[at], count + 1
    size = min(count, limit)
    page, marks = np.full(size, -1), np.zeros(size, np.int32)
    for entry, row in enumerate(placed):
        at = 0
        while at < len(rows) and not (rows[at] == row and own[at] > -np.inf and relevance[at] > 0):
            at += 1
        if at == len(rows) or (entry >= pins and np.count_nonzero(own >= own[at]) <= limit - entry):
            continue  # it is not eligible, or is on this page without being explored
        index = max(indices[entry] - depth, 0)
        while index < size and page[index] >= 0:
            index += 1
        if count <= limit:  # the list ends before its index, so it takes the last free one
            while index >= size or page[index] >= 0:
                index = min(index, size) - 1
        if index < size:
            page[index], marks[index] = at, PROMOTED if entry < pins else EXPLORED
        own[at] = -np.inf
    index = 0
    for at in arg_top_k(own, size):
        while index < size and page[index] >= 0:
            index += 1
        if index < size:
            page[index] = at
            marks[index] = PROMOTED if len(boosts) and boosts[at] > 1 and relevance[at] > 0 else 0
    # Pins for a later page may leave too few others, and then fill the rest.
    for at, row in enumerate(rows):
        while index < size and page[index] >= 0:
            index += 1
        if index < size and row >= 0 and not (page == at).any():
            page[index], marks[index] = at, PROMOTED
    return rows[page], score[page], relevance[page], marks, count > limit
