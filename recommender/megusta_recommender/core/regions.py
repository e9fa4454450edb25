"""Splits the catalogue into regions small enough for dense item-to-item work, where few diners cross."""

from typing import Any

import numpy as np

from megusta_recommender.core.arrays import Rows, groups
from megusta_recommender.core.catalogue import Catalogue

LARGEST = 5000
SMALLEST = 100
# A city with a larger share of its diners eating elsewhere is a suburb, and stays with its neighbours.
MOST_CROSSING = 0.1


def split_into_regions(visits: Any, catalogue: Catalogue) -> list[Rows]:
    """Returns the restaurants of each region. `visits` is sparse, users × restaurants."""
    market = _markets(visits, catalogue)
    market[np.bincount(market)[market] < SMALLEST] = -1
    # A few strays would be a region with nothing to learn from.
    if 0 < (market < 0).sum() < SMALLEST <= (market >= 0).sum():
        market[market < 0] = np.bincount(market[market >= 0]).argmax()
    counts = np.asarray(visits.sum(axis=0))
    return [part for group in groups(market) for part in _bisect(group, catalogue, counts)]


def _markets(visits: Any, catalogue: Catalogue) -> Rows:
    """Returns a number for each restaurant, which is shared by cities whose diners mix."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    _, city = np.unique(catalogue.city, return_inverse=True)
    diners = ((visits @ csr_array((np.ones(len(city)), (np.arange(len(city)), city)))) > 0).astype(np.float32)
    shared = diners.T @ diners
    crossing = shared.multiply(1 / np.maximum(shared.diagonal(), 1)[:, None])
    return np.asarray(connected_components(crossing > MOST_CROSSING, directed=False)[1], np.int64)[city]


def _bisect(members: Rows, catalogue: Catalogue, counts: Any) -> list[Rows]:
    """Cuts at the widest gap near the middle: on the map, else between cities, else by popularity."""
    if len(members) <= LARGEST:
        return [np.sort(members)]
    position = catalogue.position[members]
    keys = (
        position[:, position.std(axis=0).argmax()],
        catalogue.city[members].astype(float),
        counts[members],
    )
    order = np.lexsort(keys[::-1])
    quarter = len(members) // 4
    cut = len(members) // 2
    for key in keys[:2]:
        if (gaps := np.diff(key[order][quarter:-quarter])).max() > 0:
            cut = quarter + int(gaps.argmax()) + 1
            break
    return [part for half in np.split(members[order], [cut]) for part in _bisect(half, catalogue, counts)]
