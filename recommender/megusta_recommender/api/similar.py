"""Finds the restaurants most like one, without letting a chain's branches fill the list."""

from collections.abc import Sequence

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.ranking.diversity import first_branches
from megusta_recommender.ranking.model import Model


def similar_restaurants(
    model: Model, row: int, count: int, allowed: RowSet | None, seen: Sequence[int], all_branches: bool
) -> tuple[Rows, Floats]:
    """Returns rows and similarities. Unless `all_branches`, a chain's later branches follow all others.

    `seen` are the rows of the pages before, which `allowed` leaves out.
    """
    if all_branches:
        return model.similar(row, count, allowed)
    chains, wanted = model.catalogue.chain, 2 * count
    while True:
        rows, similarities = model.similar(row, wanted, allowed)
        first = first_branches(chains[rows], chains[list(seen)].tolist())
        if np.count_nonzero(first) >= count or len(rows) < wanted:
            order = np.argsort(~first, kind="stable")[:count]
            return rows[order], similarities[order]
        wanted *= 4
