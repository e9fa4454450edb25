"""What lists are filtered by: city, position, categories, attributes, price, hours, delivery and closure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, lru_cache
from hashlib import blake2b
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Mask, Rows
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, degrees_of
from megusta_recommender.core.kernels import Days, Flags, Kernel, LongMatrix, Longs, Positions
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import DAY, weekly_spans
from megusta_recommender.data.ids import folded_name
from megusta_recommender.data.local_time import timezone_of
from megusta_recommender.data.values import category_names, price_level
from megusta_recommender.schemas.requests import ListRequest, Point, opening_moment


@lru_cache(4096)
def name_code(text: str) -> int:
    """Wide enough that two names never share one, and so a filter needs no vocabulary."""
    return int.from_bytes(blake2b(folded_name(text).encode(), digest_size=7).digest())


def _attribute_code(text: str) -> int:
    """Differs from the code of a category of that name, so that one table holds both."""
    return -1 - name_code(text)


def _minute_of_week(moment: datetime) -> int:
    return moment.weekday() * DAY + moment.hour * 60 + moment.minute


def filters_on_facets(request: ListRequest) -> bool:
    by_tags = request.categories or request.exclude_categories or request.attributes
    return bool(by_tags or request.city or request.near or request.price or request.open_at)


@dataclass(frozen=True)
class Facets(Arrays):
    city: NDArray[np.int64]  # -1 where unknown
    price: NDArray[np.int8]  # 0 where unknown
    position: NDArray[np.float64]  # [2, restaurants]: latitude and longitude in radians, NaN where unknown
    categories: NDArray[np.int64]  # [2, entries]: restaurant, and category or attribute
    spans: NDArray[np.int32]  # [3, entries]: restaurant, and the minutes of the week when it opens and closes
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
            for code in (*map(name_code, restaurant.categories), *map(_attribute_code, restaurant.attributes))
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
            np.array(spans, np.int32).reshape(-1, 3).T,
            np.array([restaurant.closed for restaurant in restaurants], bool),
            timezones,
            timezone[1:].astype(np.int16),
            np.array(
                [None if each.latitude is None else each.delivery_radius_km for each in restaurants], float
            ),
        )

    def matching(self, request: ListRequest) -> Mask:
        matches = self.meeting(request.attributes or (), request.exclude_categories or ())
        if request.city:
            matches &= self.city == name_code(request.city)
        if request.price:
            prices = request.price if isinstance(request.price, list) else [request.price]
            matches &= np.isin(self.price, [price_level(price) or -1 for price in prices], kind="sort")
        if request.categories:
            matches &= self.serving(request.categories)
        if request.open_at:
            matches &= self._open_at(opening_moment(request.open_at))
        if near := request.near:
            matches = _within(
                self.position, matches, near.latitude, near.longitude, np.array([near.radius_km])
            )
        return matches

    def serving(self, categories: str | Sequence[str]) -> Mask:
        """Marks the restaurants that have any of these categories."""
        wanted = np.array([name_code(name) for name in category_names(categories)], np.int64)
        return _serving(self.categories, wanted, len(self.city))

    def meeting(self, attributes: str | Sequence[str], excluded: str | Sequence[str]) -> Mask:
        """Marks the restaurants that have all of these attributes, and none of these categories."""
        matches = ~self.serving(excluded) if excluded else np.ones(len(self.city), bool)
        for name in category_names(attributes) if attributes else ():
            matches &= _serving(self.categories, np.array([_attribute_code(name)]), len(matches))
        return matches

    def delivering_to(self, point: Point) -> Mask:
        """Marks the restaurants that have no delivery radius, or have this point within it."""
        limited = self.with_delivery_radius
        return ~limited | _within(
            self.position, limited, point.latitude, point.longitude, self.delivery_radius
        )

    @cached_property
    def with_delivery_radius(self) -> Mask:
        return ~np.isnan(self.delivery_radius)

    @cached_property
    def with_hours(self) -> Mask:
        return self._mask(self.spans[0])

    @cached_property
    def without_timezone(self) -> Mask:
        """The restaurants whose hours are on a clock that is not known."""
        return self._mask(self.spans[0][self.timezone[self.spans[0]] == 0])

    def _open_at(self, moment: datetime) -> Mask:
        restaurant, opens, closes = self.spans
        minute: int | Rows = _minute_of_week(moment)
        if moment.tzinfo:
            local = [
                _minute_of_week(moment.astimezone(ZoneInfo(name))) for name in self.timezones[1:].tolist()
            ]
            minute = np.array([-1, *local], np.int32)[self.timezone[restaurant]]
        return self._mask(restaurant[(opens <= minute) & (minute < closes)])

    def _mask(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self.city), bool)
        mask[rows] = True
        return mask


@Kernel
def _serving(categories: LongMatrix, wanted: Longs, restaurants: int) -> Flags:
    found = np.zeros(restaurants, np.bool_)
    for code in wanted:
        for entry in range(categories.shape[1]):
            if categories[1, entry] == code:
                found[categories[0, entry]] = True
    return found


@Kernel
def _within(position: Positions, among: Flags, north: float, east: float, radius: Days) -> Flags:
    """By the haversine formula. The centre is in degrees, and `radius` has one for all or one for each."""
    found, north, east = np.zeros(len(among), np.bool_), np.radians(north), np.radians(east)
    for row in range(len(among)):
        reach = min(radius[min(row, len(radius) - 1)] / EARTH_RADIUS_KM, np.pi)
        latitude, longitude = position[0, row], position[1, row]
        if among[row] and abs(latitude - north) <= reach:
            across = np.cos(north) * np.cos(latitude) * np.sin((longitude - east) / 2) ** 2
            found[row] = np.sin((latitude - north) / 2) ** 2 + across <= np.sin(reach / 2) ** 2
    return found
