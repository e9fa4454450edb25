"""Tells the local clock at a restaurant, for DATA and for live events alike."""

import math
import sys
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import SECONDS_A_DAY, Restaurant

MOST_POSITIONS = 10_000  # whose zones are kept
FEW = 16  # events, whose offsets are quicker to look up one by one


def timezone_of(restaurant: Restaurant) -> str:
    """Returns the IANA name of a restaurant's zone, as given or from its position, or "" if it is unknown."""
    if restaurant.timezone or restaurant.latitude is None or restaurant.longitude is None:
        return restaurant.timezone or ""
    return _timezone_at(restaurant.longitude, restaurant.latitude)


@lru_cache(MOST_POSITIONS)
def _timezone_at(longitude: float, latitude: float) -> str:
    from tzfpy import get_tz

    return sys.intern(get_tz(longitude, latitude))


def utc_offsets(
    day: NDArray[np.float64], restaurant: NDArray[Any], restaurants: Sequence[Restaurant]
) -> NDArray[np.float32]:
    """Returns the hours by which each event's local clock was ahead of UTC.

    `day` is in UTC, and `restaurant` holds rows of `restaurants`, of which no others are looked at. The
    offset is 0 where the restaurant's zone is unknown, and NaN where the day is.
    """
    if len(day) <= FEW:
        zones = (timezone_of(restaurants[row]) for row in restaurant.tolist())
        return np.array(list(map(_offset_on, zones, day.tolist())), np.float32)
    numbers: dict[str, int] = {}  # of the zones
    zone = _map_distinct(
        lambda row: numbers.setdefault(timezone_of(restaurants[row]), len(numbers)), restaurant
    )
    dated = ~np.isnan(day)
    offsets = np.where(dated, np.float32(0), np.float32(np.nan))
    for name, number in numbers.items():
        if name:
            rows = dated & (zone == number)
            offsets[rows] = _offsets_in(ZoneInfo(name), day[rows])
    return offsets


def utc_offsets_of_local(
    day: NDArray[np.float64], restaurant: NDArray[Any], restaurants: Sequence[Restaurant]
) -> NDArray[np.float32]:
    """Returns the same where `day` is on the local clock."""
    # The clocks may have changed between the moment that is first looked up and the true one.
    return utc_offsets(day - utc_offsets(day, restaurant, restaurants) / 24, restaurant, restaurants)


def _offset_on(timezone: str, day: float) -> float:
    if math.isnan(day) or not timezone:
        return day if math.isnan(day) else 0
    return _offset_at(ZoneInfo(timezone), round(day * SECONDS_A_DAY) // 60)


def _offset_at(zone: ZoneInfo, minute: int) -> float:
    return (datetime.fromtimestamp(60 * minute, zone).utcoffset() or timedelta()).total_seconds() / 3600


def _offsets_in(zone: ZoneInfo, day: NDArray[np.float64]) -> NDArray[np.float32]:
    """Looks each date up once, and each minute only on the dates when the clocks change."""
    at_minute = partial(_offset_at, zone)

    def all_day(date: int) -> float:
        first, last = at_minute(1440 * date), at_minute(1440 * date + 1439)
        return first if first == last else np.nan

    offsets = _map_distinct(all_day, np.floor(day).astype(np.int32))
    changing = np.isnan(offsets)
    offsets[changing] = _map_distinct(at_minute, np.round(day[changing] * SECONDS_A_DAY).astype(int) // 60)
    return offsets


def _map_distinct(function: Callable[[int], float], keys: NDArray[Any]) -> NDArray[np.float32]:
    """Returns the function's value for each whole number, calling it once for each distinct one."""
    distinct = np.unique(keys)
    first, last = distinct[[0, -1]] if len(keys) else (0, 0)
    table = np.empty(last - first + 1, np.float32)
    table[distinct - first] = list(map(function, distinct.tolist()))
    return np.asarray(table[keys - first])
