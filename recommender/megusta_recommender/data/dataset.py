"""What DATA holds once it is read. Ids have become row numbers into `user_ids` and `restaurants`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray


class RatingScale(msgspec.Struct, frozen=True):
    low: float = 1
    high: float = 5
    like_from: float = 4

    def grade(self, ratings: NDArray[Any]) -> NDArray[np.float32]:
        """Ratings on one footing for every scale: a like is 0 or more, the scale is 1 wide, NaN stays NaN."""
        above = np.asarray(ratings, np.float32) - np.float32(self.like_from)
        return above / np.float32(self.high - self.low)


class Restaurant(msgspec.Struct, frozen=True, omit_defaults=True):
    restaurant_id: str
    name: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    categories: tuple[str, ...] = ()
    city: str | None = None
    price: int | None = None  # 1 (cheap) to 4
    hours: str | None = None  # OpenStreetMap syntax
    timezone: str | None = None  # an IANA name, such as Europe/Madrid
    closed: bool = False  # it is in no list, though its reviews still teach the model


@dataclass(frozen=True)
class Reviews:
    """At most one row for each user and restaurant."""

    user: NDArray[np.int32]
    place: NDArray[np.int32]
    rating: NDArray[np.float32]  # on the data's own scale; NaN is a visit without a rating
    day: NDArray[np.float64]  # days since 1970 in UTC; NaN where there is no date

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: NDArray[Any]) -> "Reviews":
        return Reviews(self.user[rows], self.place[rows], self.rating[rows], self.day[rows])


@dataclass(frozen=True)
class Photos:
    ids: list[str]  # unique within a restaurant, and usable as one segment of a URL's path
    paths: list[Path]
    place: NDArray[np.int32]
    user: NDArray[np.int32]  # whose review it came with, or -1 for a photo of the restaurant itself

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: NDArray[Any]) -> "Photos":
        kept = np.arange(len(self))[rows]
        return Photos(
            [self.ids[i] for i in kept], [self.paths[i] for i in kept], self.place[kept], self.user[kept]
        )


@dataclass(frozen=True)
class Dataset:
    user_ids: list[str]
    restaurants: list[Restaurant]  # those listed, reviewed or photographed
    reviews: Reviews
    photos: Photos
    scale: RatingScale
