"""What lists are filtered by: city, position, categories, price and opening hours, by place row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import weekly_spans
from megusta_recommender.data.values import category_names, price_level
from megusta_recommender.model.arrays import Arrays, Mask, Rows
from megusta_recommender.model.catalogue import EARTH_RADIUS_KM
from megusta_recommender.model.kernels import Flags, Kernel, LongMatrix, Longs, Positions
from megusta_recommender.requests import ListRequest, minute_of_week


def _code(text: str) -> int:
    """Wide enough that two names never share one, and so a filter needs no vocabulary."""
    return int.from_bytes(blake2b(text.strip().casefold().encode(), digest_size=7).digest())


def filters_on_facets(request: ListRequest) -> bool:
    return bool(request.city or request.near or request.categories or request.price or request.open_at)


@dataclass(frozen=True)
class Facets(Arrays):
    city: NDArray[np.int64]  # -1 where unknown
    price: NDArray[np.int8]  # 0 where unknown
    position: NDArray[np.float64]  # [2, places]: latitude and longitude in radians, NaN where unknown
    categories: NDArray[np.int64]  # [2, entries]: place and category
    spans: NDArray[np.int32]  # [3, entries]: place, and the minutes of the week when it opens and closes

    @classmethod
    def of(cls, places: Sequence[Restaurant]) -> Self:
        code, spans_of = cache(_code), cache(weekly_spans)
        categories = [(row, code(name)) for row, place in enumerate(places) for name in place.categories]
        spans = [
            (row, *span) for row, place in enumerate(places) if place.hours for span in spans_of(place.hours)
        ]
        degrees = [(place.latitude, place.longitude) for place in places]
        return cls(
            np.array([code(place.city) if place.city else -1 for place in places], np.int64),
            np.array([place.price or 0 for place in places], np.int8),
            np.radians(np.array(degrees, float).reshape(-1, 2).T.copy()),
            np.array(categories, np.int64).reshape(-1, 2).T.copy(),
            np.array(spans, np.int32).reshape(-1, 3).T,
        )

    def matching(self, request: ListRequest) -> Mask:
        matches = np.ones(len(self.city), bool)
        if request.city:
            matches &= self.city == _code(request.city)
        if request.price:
            prices = request.price if isinstance(request.price, list) else [request.price]
            matches &= np.isin(self.price, [price_level(price) or -1 for price in prices], kind="sort")
        if request.categories:
            wanted = np.array([_code(name) for name in category_names(request.categories)], np.int64)
            matches &= _serving(self.categories, wanted, len(matches))
        if request.open_at:
            place, opens, closes = self.spans
            minute = minute_of_week(request.open_at)
            matches &= self._mask(place[(opens <= minute) & (minute < closes)])
        if near := request.near:
            north, east = math.radians(near.latitude), math.radians(near.longitude)
            return _within(
                self.position, matches, north, east, min(near.radius_km / EARTH_RADIUS_KM, math.pi)
            )
        return matches

    def _mask(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self.city), bool)
        mask[rows] = True
        return mask


@Kernel
def _serving(categories: LongMatrix, wanted: Longs, places: int) -> Flags:
    found = np.zeros(places, np.bool_)
    for code in wanted:
        for entry in range(categories.shape[1]):
            if categories[1, entry] == code:
                found[categories[0, entry]] = True
    return found


@Kernel
def _within(position: Positions, among: Flags, north: float, east: float, reach: float) -> Flags:
    """By the haversine formula, in radians."""
    found = np.zeros(len(among), np.bool_)
    for row in range(len(among)):
        latitude, longitude = position[0, row], position[1, row]
        if among[row] and abs(latitude - north) <= reach:
            across = np.cos(north) * np.cos(latitude) * np.sin((longitude - east) / 2) ** 2
            found[row] = np.sin((latitude - north) / 2) ** 2 + across <= np.sin(reach / 2) ** 2
    return found
