"""A number for each restaurant, where all but a few have the same one."""

from collections.abc import Mapping

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.kernels import Codes, Kernel, Vector
from megusta_recommender.core.row_sets import count_below


class RowValues:
    def __init__(self, values: Mapping[int, float], default: float) -> None:
        rows = sorted(values)
        self._rows, self._values = np.array(rows, np.int32), np.array([values[row] for row in rows], "f")
        self._default = default

    def take(self, rows: Rows) -> Floats:
        return _take(self._rows, self._values, self._default, np.ascontiguousarray(rows, np.int32))


@Kernel
def _take(rows: Codes, values: Vector, default: float, wanted: Codes) -> Vector:
    found = np.empty(len(wanted), np.float32)
    for slot, row in enumerate(wanted):
        at = count_below(rows, row)
        found[slot] = values[at] if at < len(rows) and rows[at] == row else default
    return found
