"""Finds the restaurants around a point without looking at the others, by cutting space into cubes."""

from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.kernels import Bits, Codes, Days, Positions, helper
from megusta_recommender.core.row_sets import RowSet, count_below, has_row, set_row

CELL_KM = 4.0
_ROUNDING_KM = 0.01


class Grid(NamedTuple):
    """Holds the cells that have restaurants. Those without a position are at the Earth's centre."""

    corners: Positions  # [3, cells]: the lowest of each, in the order of the first axis
    starts: Codes  # [cells + 1], into `rows`
    rows: Codes
    unlocated: Bits
    moved: Codes  # the restaurants that were added or moved since, and so may be anywhere

    @classmethod
    def of(cls, position: Positions) -> Self:
        key = np.zeros(len(position), np.int64)
        for axis in position.T:
            key = (key << 16) + np.floor(axis / CELL_KM).astype(np.int64)
        rows = key.argsort(kind="stable").astype(np.int32)
        firsts = np.flatnonzero(np.diff(key[rows], prepend=key[rows[:1]] - 1))
        return cls(
            (np.floor(position[rows[firsts]] / CELL_KM) * CELL_KM).T.copy(),
            np.append(firsts, len(rows)).astype(np.int32),
            rows,
            RowSet.of_mask(np.count_nonzero(position, axis=1) == 0).bits,
            np.zeros(0, np.int32),
        )


@helper
def around(grid: Grid, among: Bits, people: Positions, person: int, km: float, km_by_cell: Days) -> Bits:
    """Returns those of `among` that are within `km` of a person in a straight line, and some farther ones.

    `km_by_cell` is empty, or has a shorter reach for each cell.
    """
    found, corners, rows = np.zeros(len(among), np.uint64), grid.corners, grid.rows
    first = count_below(corners[0], people[person, 0] - km - CELL_KM - _ROUNDING_KM)
    for cell in range(first, count_below(corners[0], people[person, 0] + km + _ROUNDING_KM)):
        square = 0.0
        for axis in range(3):
            square += max(abs(corners[axis, cell] + CELL_KM / 2 - people[person, axis]) - CELL_KM / 2, 0) ** 2
        if square <= ((km_by_cell[cell] if len(km_by_cell) else km) + _ROUNDING_KM) ** 2:
            for entry in range(grid.starts[cell], grid.starts[cell + 1]):
                set_row(found, rows[entry], has_row(among, rows[entry]))
    for row in grid.moved:
        set_row(found, row, has_row(among, row))
    return found
