"""What is known of each restaurant without any review, and how near or alike that makes two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core import copy_on_write
from megusta_recommender.core.arrays import Arrays, Floats, Rows
from megusta_recommender.core.grid import Grid
from megusta_recommender.core.kernels import Codes, Kernel, Matrix, Positions, Vector, helper
from megusta_recommender.core.linalg import add_row
from megusta_recommender.core.projections import TextProjection, text_code
from megusta_recommender.core.row_sets import InvertedLists, RowSet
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

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**{file.stem: copy_on_write.load(file) for file in folder.glob("*.npy")})

    def with_rows(self, rows: Rows, content: Self) -> Self:
        """Returns a catalogue in which `rows`, old ones or the next new ones, hold `content`.

        It shares with this one its indexes, and if this was loaded, the memory of the other rows.
        """
        names = [field.name for field in fields(self)]
        edited = type(self)(
            *(copy_on_write.with_rows(getattr(self, name), rows, getattr(content, name)) for name in names)
        )
        index, moved, renamed = self._index
        vars(edited)["_index"] = (
            index,
            _with_differing(moved, self.position, rows, content.position),
            _with_differing(renamed, self.chain, rows, content.chain),
        )
        return edited

    @cached_property
    def grid(self) -> Grid:
        index, moved, _ = self._index
        return index.grid._replace(moved=moved)

    def branches(self, chains: Rows) -> RowSet:
        """Returns the restaurants of these chains."""
        index, _, renamed = self._index
        members = RowSet.of_mask(np.isin(self.chain[renamed], chains))
        return index.chains.with_any(chains).with_changes(renamed, members, len(self))

    @cached_property
    def _index(self) -> tuple["_Index", Codes, Codes]:
        """The indexes, and the rows whose position and whose chain are not as those have them."""
        return _Index(self.position, self.chain), np.zeros(0, np.int32), np.zeros(0, np.int32)

    def content_vectors(self, rows: Rows) -> Floats:
        return _content_vectors(self.photo_features, self.text_features, rows.astype(np.int32))


@dataclass(frozen=True)
class _Index:
    """Builds the indexes of a catalogue as it was before any edit, each on first use."""

    position: Positions
    chain: Codes

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.position)

    @cached_property
    def chains(self) -> InvertedLists:
        return InvertedLists(self.chain, len(self.chain))


def _with_differing(earlier: Codes, column: NDArray[Any], rows: Rows, values: NDArray[Any]) -> Codes:
    return np.union1d(earlier, rows[copy_on_write.differing(column, rows, values)]).astype(np.int32)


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


@Kernel
def positions_km(degrees: Positions) -> Positions:
    """Returns [restaurants, 3]: kilometres from the Earth's centre, and zeros where unknown."""
    position = np.zeros((len(degrees), 3))
    for row in range(len(degrees)):
        north, east = np.radians(degrees[row, 0]), np.radians(degrees[row, 1])
        if not np.isnan(north + east):
            from_axis = EARTH_RADIUS_KM * np.cos(north)
            position[row, 0], position[row, 1] = from_axis * np.cos(east), from_axis * np.sin(east)
            position[row, 2] = EARTH_RADIUS_KM * np.sin(north)
    return position


@lru_cache(256)
def point_km(latitude: float, longitude: float) -> Positions:
    """Returns one position as [1, 3], read-only. A request needs its own at several stages."""
    position = positions_km(np.array([[latitude, longitude]], float))
    position.flags.writeable = False
    return position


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
