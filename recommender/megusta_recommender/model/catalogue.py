"""What is known of each restaurant without any review, by place row."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import folded_name
from megusta_recommender.model.arrays import Arrays, Floats, Rows
from megusta_recommender.model.words import Words, code

EARTH_RADIUS_KM = 6371.0


def degrees_of(restaurants: Sequence[Restaurant]) -> NDArray[np.float64]:
    """[restaurants, 2]: latitude and longitude, NaN where unknown."""
    return np.array([(each.latitude, each.longitude) for each in restaurants], float).reshape(-1, 2)


def positions_km(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """[restaurants, 3]: from the Earth's centre, and zeros where unknown."""
    north, east = np.radians(degrees).T
    position = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)
    position[np.isnan(degrees).any(axis=1)] = 0
    return np.asarray(position * EARTH_RADIUS_KM)


@dataclass(frozen=True)
class Catalogue(Arrays):
    position: NDArray[np.float64]  # [places, 3], km from the Earth's centre; zeros where unknown
    chain: NDArray[np.int32]  # places of one name share a number; -1 without a name
    city: NDArray[np.int32]  # likewise
    words: Floats  # [places, width], see Words
    look: Floats  # [places, width], the mean of its photos' looks; zeros without photos

    @classmethod
    def of(cls, restaurants: Sequence[Restaurant], words: Words, look: Floats) -> Self:
        return cls(
            positions_km(degrees_of(restaurants)),
            np.array([code(place.name) for place in restaurants], np.int32),
            np.array([code(folded_name(place.city or "")) for place in restaurants], np.int32),
            words(restaurants),
            look,
        )

    def __len__(self) -> int:
        return len(self.chain)

    def with_rows(self, rows: Rows, content: Self) -> Self:
        """A copy in which `rows`, old ones or the next new ones, hold `content`."""
        size = max(len(self), int(rows.max(initial=-1)) + 1)
        columns = {}
        for field in fields(self):
            old = getattr(self, field.name)
            column = columns[field.name] = np.zeros((size, *old.shape[1:]), old.dtype)
            column[: len(old)] = old
            column[rows] = getattr(content, field.name)
        return type(self)(**columns)
