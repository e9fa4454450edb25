"""The day from which reviews' ages are counted."""

import numpy as np
from numpy.typing import NDArray

SLOWEST_FLOW = 0.2  # of the usual reviews a day


def today(days: NDArray[np.float64]) -> float:
    """The day of the last review, or the day on which they dwindled to a trickle. NaN without dates.

    A few reviews sent years after an export ended must not make all the others ancient.
    """
    dated = np.sort(days[~np.isnan(days)])
    if not len(dated):
        return np.nan
    middle, late = len(dated) // 2, len(dated) * 9 // 10
    days_a_review = (dated[late] - dated[middle]) / max(late - middle, 1)
    written_since = np.arange(len(dated) - late)[::-1]
    # Dates are often whole days, so the last of a day's reviews may be followed by a day of none.
    return float(min(dated[-1], (dated[late:] + 1 + written_since * days_a_review / SLOWEST_FLOW).min()))
