"""What a column's values show: how full it is, and whether it is constant for a restaurant or user."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.values import clean_text

FIRST_ROWS = 50_000  # which are enough to judge a column by


@dataclass(frozen=True)
class Agreement:
    groups: int  # that have several members
    pairs: int  # of neighbours within those groups
    share: float  # of the pairs whose values are equal; NaN without any
    chance: float  # that share, had the values been dealt out at random


def agreement(groups: Cells, members: Cells, values: NDArray[Any], counted: Mask) -> Agreement:
    """Compares the values of different members of each group, such as a restaurant's users.

    `values` and `counted` may cover only the table's first rows. Each member counts once in a group.
    """
    rows = np.flatnonzero(counted)
    keys = groups.codes[rows].astype(np.int64) << 32 | members.codes[rows]
    keys, first = np.unique(keys, return_index=True)
    group, values = keys >> 32, values[rows[first]]
    paired = group[1:] == group[:-1]
    if not paired.any():
        return Agreement(0, 0, np.nan, np.nan)
    _, counts = np.unique(values[np.append(paired, False) | np.append(False, paired)], return_counts=True)
    return Agreement(
        groups=len(np.unique(group[1:][paired])),
        pairs=int(paired.sum()),
        share=float(np.mean((values[1:] == values[:-1])[paired])),
        chance=float(np.sum((counts / counts.sum()) ** 2)),
    )


def agreement_of_texts(groups: Cells, members: Cells, cells: Cells, kept: Mask) -> Agreement:
    """As `agreement`, for the rows of `cells` that are not empty."""
    return agreement(groups, members, cells.codes, kept[: len(cells.codes)] & ~cells.equals(""))


def fullest(table: Table, positions: list[int]) -> int:
    """Returns the first of these columns that is at least half as full as any other."""
    if len(set(positions)) == 1:
        return positions[0]
    columns = (table.cells_at(at, FIRST_ROWS) for at in positions)
    filled = [
        cells.by_row(np.array([bool(clean_text(text)) for text in cells.texts.to_pylist()])).sum()
        for cells in columns
    ]
    return next(at for at, count in zip(positions, filled, strict=True) if 2 * count >= max(filled))
