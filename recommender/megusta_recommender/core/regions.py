"""Groups the catalogue into regions: cities whose diners mix. A region is never cut, however large it is."""

from typing import Any

import numpy as np

from megusta_recommender.core.arrays import Rows, groups
from megusta_recommender.core.catalogue import Catalogue

SMALLEST = 100
# A city with a larger share of its diners eating elsewhere is a suburb, and stays with its neighbours.
MOST_CROSSING = 0.1
# Work on every pair of a region's restaurants is exact up to this many, and approximate past them.
EXACT_UP_TO = 5000


def split_into_regions(visits: Any, catalogue: Catalogue) -> list[Rows]:
    """Returns the restaurants of each region. `visits` is sparse, users × restaurants."""
    market = _markets(visits, catalogue)
    market[np.bincount(market)[market] < SMALLEST] = -1
    # A few strays would be a region with nothing to learn from.
    if 0 < (market < 0).sum() < SMALLEST <= (market >= 0).sum():
        market[market < 0] = np.bincount(market[market >= 0]).argmax()
    return groups(market)


def _markets(visits: Any, catalogue: Catalogue) -> Rows:
    """Returns a number for each restaurant, which is shared by cities whose diners mix."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    _, city = np.unique(catalogue.city, return_inverse=True)
    diners = ((visits @ csr_array((np.ones(len(city)), (np.arange(len(city)), city)))) > 0).astype(np.float32)
    shared = diners.T @ diners
    crossing = shared.multiply(1 / np.maximum(shared.diagonal(), 1)[:, None])
    return np.asarray(connected_components(crossing > MOST_CROSSING, directed=False)[1], np.int64)[city]
