"""What lists are filtered by: city, position, categories, attributes, price, hours, delivery and closure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Mask
from megusta_recommender.core.catalogue import degrees_of
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import weekly_spans
from megusta_recommender.data.ids import folded_name
from megusta_recommender.data.local_time import timezone_of


@lru_cache(4096)
def name_code(text: str) -> int:
    """Wide enough that two names never share one, and so a filter needs no vocabulary."""
    return int.from_bytes(blake2b(folded_name(text).encode(), digest_size=7).digest())


def attribute_code(text: str) -> int:
    """Differs from the code of a category of that name, so that one table holds both."""
    return -1 - name_code(text)


@dataclass(frozen=True)
class Facets(Arrays):
    city: NDArray[np.int64]  # -1 where unknown
    price: NDArray[np.int8]  # 0 where unknown
    position: NDArray[np.float64]  # [2, restaurants]: latitude and longitude in radians, NaN where unknown
    categories: NDArray[np.int64]  # [2, entries]: restaurant, and category or attribute
    spans: NDArray[np.int32]  # [3, entries]: restaurant, in order, and its opening and closing minute
    closed: Mask
    timezones: NDArray[np.str_]  # the distinct ones, "" first
    timezone: NDArray[np.int16]
    delivery_radius: NDArray[np.float64]  # in km; NaN without one, or without a position to measure it from

    @classmethod
    def of(cls, restaurants: Sequence[Restaurant]) -> Self:
        spans_of = cache(weekly_spans)
        categories = [
            (row, code)
            for row, restaurant in enumerate(restaurants)
            for code in (*map(name_code, restaurant.categories), *map(attribute_code, restaurant.attributes))
        ]
        spans = [
            (row, *span)
            for row, restaurant in enumerate(restaurants)
            if restaurant.hours
            for span in spans_of(restaurant.hours)
        ]
        zones = ["", *(timezone_of(restaurant) if restaurant.hours else "" for restaurant in restaurants)]
        timezones, timezone = np.unique(zones, return_inverse=True)
        return cls(
            np.array([name_code(each.city) if each.city else -1 for each in restaurants], np.int64),
            np.array([restaurant.price or 0 for restaurant in restaurants], np.int8),
            np.radians(degrees_of(restaurants).T.copy()),
            np.array(categories, np.int64).reshape(-1, 2).T.copy(),
            np.array(spans, np.int32).reshape(-1, 3).T.copy(),
            np.array([restaurant.closed for restaurant in restaurants], bool),
            timezones,
            timezone[1:].astype(np.int16),
            np.array(
                [None if each.latitude is None else each.delivery_radius_km for each in restaurants], float
            ),
        )
