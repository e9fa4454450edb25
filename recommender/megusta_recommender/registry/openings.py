"""Notes the restaurants that a training is the first to find, so that they are explored as new ones."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from megusta_common.errors import DamagedVersion, NotFound
from megusta_recommender.data.dataset import Dataset, today
from megusta_recommender.ranking.exploration import NEW_DAYS, NEW_DINERS
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import OPENINGS, Version

# More arrivals than both of these are an import, as of another city, and no openings.
MOST_ARRIVALS, MOST_ARRIVAL_SHARE = 20, 0.1


def write_openings(folder: Path, dataset: Dataset, home: Home) -> None:
    """Writes the day on which each restaurant arrived, if that was lately. A first version has none."""
    with suppress(DamagedVersion, NotFound):
        if (name := home.current_name()) and (openings := _openings(dataset, home.version(name))):
            (folder / OPENINGS).write_bytes(msgspec.json.encode(openings, order="sorted"))


def _openings(dataset: Dataset, current: Version) -> dict[str, float]:
    now, ids = today(), [restaurant.restaurant_id for restaurant in dataset.restaurants]
    arrived = [row for row, id_ in enumerate(ids) if current.restaurant_ids.row(id_) < 0]
    if len(arrived) > max(MOST_ARRIVALS, MOST_ARRIVAL_SHARE * len(ids)):
        arrived = []
    diners = np.bincount(dataset.reviews.restaurant, minlength=len(ids))
    earlier = {id_: day for id_, day in current.openings.items() if day >= now - NEW_DAYS}
    return earlier | {ids[row]: now for row in arrived if diners[row] < NEW_DINERS}
