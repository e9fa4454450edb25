"""What is known of each restaurant without any review, and how near or alike that makes two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Rows
from megusta_recommender.core.kernels import Codes, Kernel, Matrix, Positions, Vector, helper
from megusta_recommender.core.linalg import add_row
from megusta_recommender.core.projections import TextProjection, text_code
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import folded_name

EARTH_RADIUS_KM = 6371.0
FAR_KM = 50  # beyond which a distance makes no difference to a signal
CONTENT_WIDTH = 32  # of the photo features in a content vector, and again of the text features


@dataclass(frozen=True)
class Catalogue(Arrays):
    position: NDArray[np.float64]  # [restaurants, 3]: see `positions_km`
    chain: NDArray[np.int32]  # restaurants of one name share a number; -1 without a name
    city: NDArray[np.int32]  # likewise
    text_features: Floats  # [restaurants, width]
    photo_features: Floats  # [restaurants, width]: the mean of its photos', and zeros without photos

    @classmethod
    def of(
        cls, restaurants: Sequence[Restaurant], text_projection: TextProjection, photo_features: Floats
    ) -> Self:
        return cls(
            positions_km(degrees_of(restaurants)),
            np.array([text_code(each.name) for each in restaurants], np.int32),
            np.array([text_code(folded_name(each.city or "")) for each in restaurants], np.int32),
            text_projection(restaurants),
            photo_features,
        )

    def __len__(self) -> int:
        return len(self.chain)

    def with_rows(self, rows: Rows, content: Self) -> Self:
        """Returns a copy in which `rows`, old ones or the next new ones, hold `content`."""
        size = max(len(self), int(rows.max(initial=-1)) + 1)
        columns = {}
        for field in fields(self):
            old = getattr(self, field.name)
            column = columns[field.name] = np.zeros((size, *old.shape[1:]), old.dtype)
            column[: len(old)] = old
            column[rows] = getattr(content, field.name)
        return type(self)(**columns)

    def content_vectors(self, rows: Rows) -> Floats:
        return _content_vectors(self.photo_features, self.text_features, rows.astype(np.int32))


@helper
def content_vectors(photo_features: Matrix, text_features: Matrix, rows: Codes) -> Matrix:
    """Returns one short vector of length 1 for each restaurant: its leading photo features, then text's."""
    of_photos = min(photo_features.shape[1], CONTENT_WIDTH)
    found = np.zeros((len(rows), of_photos + min(text_features.shape[1], CONTENT_WIDTH)), np.float32)
    for at, row in enumerate(rows):
        add_row(found[at, :of_photos], 1, photo_features, row)
        _normalise(found[at, :of_photos])
        add_row(found[at, of_photos:], 1, text_features, row)
        _normalise(found[at])
    return found


_content_vectors = Kernel(content_vectors)


@helper
def _normalise(vector: Vector) -> None:
    square = np.float32(0)
    for column in range(len(vector)):
        square += vector[column] * vector[column]
    scale = np.float32(1 / max(np.sqrt(square), 1e-9))
    for column in range(len(vector)):
        vector[column] *= scale


def degrees_of(restaurants: Sequence[Restaurant]) -> NDArray[np.float64]:
    """Returns [restaurants, 2]: latitude and longitude, NaN where unknown."""
    return np.array([(each.latitude, each.longitude) for each in restaurants], float).reshape(-1, 2)


def positions_km(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns [restaurants, 3]: kilometres from the Earth's centre, and zeros where unknown."""
    north, east = np.radians(degrees).T
    position = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)
    position[np.isnan(degrees).any(axis=1)] = 0
    return np.asarray(position * EARTH_RADIUS_KM)


@helper
def squared_km(position: Positions, here: Codes, there: Codes) -> Matrix:
    """Returns the squared distances, [here, there]. An unknown position is far from everything."""
    ends, squares = np.empty((3, len(there))), np.empty((len(here), len(there)), np.float32)
    for slot, row in enumerate(there):
        ends[0, slot], ends[1, slot], ends[2, slot] = position[row, 0], position[row, 1], position[row, 2]
    for start, row in enumerate(here):
        x, y, z = position[row, 0], position[row, 1], position[row, 2]
        for slot in range(len(there)):
            along = x * ends[0, slot] + y * ends[1, slot] + z * ends[2, slot]
            squares[start, slot] = abs(2 * (EARTH_RADIUS_KM**2 - along))
    return squares


@helper
def nearness(square: float, reach: float) -> np.float32:
    """Returns (reach² / (distance² + reach²))², which is 1 on the spot and a quarter at `reach`."""
    near = np.float32(reach**2) / (np.float32(square) + np.float32(reach**2))
    return near * near


@Kernel
def within_reach(position: Positions, here: Codes, there: Codes, shares: Vector, reach: float) -> Vector:
    """Returns for each restaurant `here` the sum over those `there` of share × nearness."""
    squares, sums = squared_km(position, here, there), np.empty(len(here), np.float32)
    for start in range(len(here)):
        total = np.float32(0)
        for slot in range(len(there)):
            total += nearness(squares[start, slot], reach) * shares[slot]
        sums[start] = total
    return sums
