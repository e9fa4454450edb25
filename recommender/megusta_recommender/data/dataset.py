"""Holds DATA once it is read. Ids have become row numbers into `user_ids` and `restaurants`."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

SECONDS_A_DAY = 86_400

# The kinds of event, whose numbers are stored in versions. Up to a booking, the person has been there.
KINDS = ("review", "visit", "order", "booking", "click", "save", "dismiss")
REVIEW, VISIT, ORDER, BOOKING, CLICK, SAVE, DISMISS = range(len(KINDS))


def today() -> float:
    """Returns the days since 1970 in UTC, with their fraction."""
    return time.time() / SECONDS_A_DAY


class RatingScale(msgspec.Struct, frozen=True):
    """Gives the range of the ratings, and the lowest one that is a like."""

    low: float = 1
    high: float = 5
    like_from: float = 4

    def centred(self, ratings: NDArray[Any]) -> NDArray[np.float32]:
        """Puts ratings on one footing for every scale: the lowest like is 0, and the scale is 1 wide."""
        return (np.asarray(ratings, np.float32) - float(self.like_from)) / float(self.high - self.low)


def is_like(centred_rating: Any) -> NDArray[np.bool_]:
    """Tells whether a centred rating, or each of an array, is a like. A visit without a rating is not."""
    liked: NDArray[np.bool_] = centred_rating >= 0
    return liked


def is_dislike(centred_rating: Any) -> NDArray[np.bool_]:
    """Tells the same of a dislike. Lists count whatever is no dislike in a restaurant's favour."""
    disliked: NDArray[np.bool_] = centred_rating < 0
    return disliked


def is_visit(kind: Any) -> NDArray[np.bool_]:
    """Tells whether a kind of event, or each of an array, says that the person has been there."""
    been: NDArray[np.bool_] = kind <= BOOKING
    return been


def pair_keys(user: NDArray[Any], restaurant: NDArray[Any]) -> NDArray[np.int64]:
    """Returns one number for each user and restaurant, in their order.

    One with a row of -1 is no real pair's.
    """
    return np.asarray((user.astype(np.int64) << 32) + restaurant)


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
    address: str | None = None
    description: str | None = None
    delivery_radius_km: float | None = None  # it is in no list for a position farther away
    attributes: tuple[str, ...] = ()  # what it offers, such as vegan or wheelchair


@dataclass(frozen=True)
class Events:
    """Holds one row for each event of any kind, however often a user came to a restaurant."""

    user: NDArray[np.int32]
    restaurant: NDArray[np.int32]
    rating: NDArray[np.float32]  # on the data's own scale; NaN is a visit without a rating
    day: NDArray[np.float64]  # days since 1970 in UTC; NaN where there is no date
    kind: NDArray[np.int8]  # an index into `KINDS`
    utc_offset: NDArray[np.float32]  # the hours that the local clock was ahead; NaN if its time is not known

    @classmethod
    def untyped(
        cls, user: NDArray[Any], restaurant: NDArray[Any], rating: NDArray[Any], day: NDArray[Any]
    ) -> Self:
        """Returns events with no time of day, each a review if it is rated and else a visit."""
        kind = np.where(np.isnan(rating), np.int8(VISIT), np.int8(REVIEW))
        return cls(user, restaurant, rating, day, kind, np.full(len(user), np.nan, np.float32))

    def __len__(self) -> int:
        return len(self.user)

    def pair_keys(self) -> NDArray[np.int64]:
        return pair_keys(self.user, self.restaurant)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def renumbered(self, user_rows: NDArray[np.int32], restaurant_rows: NDArray[np.int32]) -> Self:
        """Returns these events with new row numbers, given the new row of each old one."""
        return replace(self, user=user_rows[self.user], restaurant=restaurant_rows[self.restaurant])

    def say_more_than(self, reviews: "Reviews") -> bool:
        """Tells whether the reviews that these come to leave anything out."""
        return len(self) > len(reviews) or bool((self.kind > VISIT).any())

    def extended(self, more: "Events") -> Self:
        """Returns these events followed by `more`."""
        return type(self)(*map(np.append, vars(self).values(), vars(more).values()))


class Reviews(Events):
    """Holds the events that count as reviews, at most one for each user and restaurant visited."""


@dataclass(frozen=True)
class ReviewTexts:
    """Holds one row for each review that counts and has a text."""

    texts: list[str] = field(default_factory=list)
    user: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    restaurant: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        kept = np.arange(len(self))[rows]
        return type(self)([self.texts[row] for row in kept], self.user[kept], self.restaurant[kept])


@dataclass(frozen=True)
class Photos:
    """Holds one row for each photo, without its pixels."""

    ids: list[str]  # unique within a restaurant, and usable as one segment of a URL's path
    paths: list[Path]
    restaurant: NDArray[np.int32]
    user: NDArray[np.int32]  # whose review it came with, or -1 for a photo of the restaurant itself

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: NDArray[Any]) -> "Photos":
        kept = np.arange(len(self))[rows]
        return Photos(
            [self.ids[i] for i in kept], [self.paths[i] for i in kept], self.restaurant[kept], self.user[kept]
        )


@dataclass(frozen=True)
class Dataset:
    """Holds the events and the reviews that are derived from them, which are one object if no pair repeats.

    A split narrows `reviews` alone, so `events` still has the pairs that were held out.
    """

    user_ids: list[str]
    restaurants: list[Restaurant]  # those listed, reviewed or photographed
    events: Events
    reviews: Reviews
    photos: Photos
    scale: RatingScale
    texts: ReviewTexts = field(default_factory=ReviewTexts)
