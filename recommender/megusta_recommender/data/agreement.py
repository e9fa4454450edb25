"""Measures how full a column is, and whether its values go with the restaurant or the user."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import pair_keys
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table

FIRST_ROWS = 50_000  # which are enough to judge a column by


@dataclass(frozen=True)
class Agreement:
    """How often two members of one group have the same value."""

    groups: int  # that have several members
    pairs: int  # of neighbours within those groups
    share: float  # of the pairs whose values are equal; NaN without any
    chance: float  # that share, had the values been dealt out at random

    @property
    def kappa(self) -> float:
        """Returns Cohen's kappa: 1 for full agreement, 0 for chance, NaN if no pair could differ."""
        return (self.share - self.chance) / (1 - self.chance) if self.chance < 1 else np.nan


def agreement(
    groups: Cells, members: Cells, values: NDArray[Any], included: Mask, tolerance: float = 0
) -> Agreement:
    """Compares the values of different members of each group, such as a restaurant's users.

    `values` and `included` may cover only the table's first rows. Each member counts once in a group.
    """
    rows = np.flatnonzero(included)
    keys, first = np.unique(pair_keys(groups.codes[rows], members.codes[rows]), return_index=True)
    group, values = keys >> 32, values[rows[first]]
    paired = group[1:] == group[:-1]
    if not paired.any():
        return Agreement(0, 0, np.nan, np.nan)
    _, counts = np.unique(values[np.append(paired, False) | np.append(False, paired)], return_counts=True)
    return Agreement(
        groups=len(np.unique(group[1:][paired])),
        pairs=int(paired.sum()),
        share=float(np.mean(np.abs(np.diff(values))[paired] <= tolerance)),
        chance=float(np.sum((counts / counts.sum()) ** 2)),
    )


def follows_user(users: Cells, restaurants: Cells, cells: Cells, kept: Mask) -> tuple[bool, Agreement]:
    """Tells whether a column follows users between restaurants, and how well it agrees within restaurants."""
    included = kept[: len(cells.codes)] & ~cells.equals("")
    of_user = agreement(users, restaurants, cells.codes, included)
    within = agreement(restaurants, users, cells.codes, included)
    return of_user.share > 0.5 and not within.share + 0.1 >= of_user.share, within


def fullest(table: Table, positions: list[int]) -> int:
    """Returns the first of these columns that is at least half as full as any other."""
    if len(set(positions)) == 1:
        return positions[0]
    filled = [table.cells_at(at, FIRST_ROWS).filled().sum() for at in positions]
    return next(at for at, count in zip(positions, filled, strict=True) if 2 * count >= max(filled))
