"""The restaurants table. A detail that cannot be read is left out and counted; the restaurant stays."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.closures import read_closed
from megusta_recommender.data.columns import match_columns
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.hours import HoursError, hours_by_day, weekly_spans
from megusta_recommender.data.layouts import NUMBERED_CATEGORY, OF_RESTAURANT
from megusta_recommender.data.values import (
    category_names,
    clean_text,
    parse_number,
    price_level,
    timezone_named,
)

LIMITS = {"latitude": 90, "longitude": 180}
COMPASS = {"latitude": "ns", "longitude": "ew"}
NAME_IN_OBJECT = re.compile(r"""["'](?:name|title)["']: (["'])(.+?)\1[,}]""")


def read_restaurants(table: Table, ids: Cells) -> dict[str, Restaurant]:
    """`ids` holds each row's restaurant. Of a restaurant's rows, the last counts."""
    rows = np.flatnonzero(table.kept)
    last = np.full(len(ids.texts), -1)
    np.maximum.at(last, ids.codes[rows], rows)
    table.skip(last[ids.codes] != np.arange(len(ids.codes)), "listed again further down, where it counts")

    kept = table.kept
    latitudes, longitudes = _positions(table)
    restaurants = map(
        Restaurant,
        ids[kept].to_list(),
        [" ".join(name.split()) or None for name in table.cells("name")[kept].to_list()],
        [None if np.isnan(degrees) else degrees for degrees in latitudes[kept].tolist()],
        [None if np.isnan(degrees) else degrees for degrees in longitudes[kept].tolist()],
        _categories(table),
        map(clean_text, table.cells("city")[kept].to_list()),
        _prices(table),
        _hours(table),
        _timezones(table),
        read_closed(table)[kept].tolist(),
    )
    return {restaurant.restaurant_id: restaurant for restaurant in restaurants}


def degrees_in(table: Table, column: str) -> tuple[NDArray[np.float64], Mask]:
    """Returns each row's latitude or longitude, and the rows where it cannot be read."""
    return table.cells(column).numbers(partial(_degrees, limit=LIMITS[column], ends=COMPASS[column]))


def _categories(table: Table) -> list[tuple[str, ...]]:
    """Categories may be objects that have names, or be spread over `categories/0` and so on."""
    columns = ["categories"]
    numbered = match_columns(f"{OF_RESTAURANT}*{NUMBERED_CATEGORY}", table.header)
    if table.positions.get("categories") in numbered:
        for at in (at for at in numbered if at in table.arrays and at != table.positions["categories"]):
            columns.append(f"categories {len(columns) + 1}")
            table.choose(columns[-1], at)
    rows = zip(*(table.cells(column)[table.kept].to_list() for column in columns), strict=True)
    return [category_names([name for text in texts for name in _names_in(text)]) for texts in rows]


def _names_in(text: str) -> Sequence[str]:
    return [name for _, name in NAME_IN_OBJECT.findall(text)] if "{" in text else category_names(text)


def _prices(table: Table) -> list[int | None]:
    cells = table.cells("price")
    levels, unreadable = cells.numbers(price_level)
    numeric = cells.matches(r"^[\d.,]+$") & table.kept
    if np.count_nonzero(numeric & unreadable) > np.count_nonzero(numeric & ~unreadable):
        levels[numeric], unreadable = np.nan, unreadable | numeric  # among amounts, 3 is an amount too
    table.note(unreadable, "without its price, which is not a level from 1 to 4 or $ to $$$$", "price")
    return [None if np.isnan(level) else int(level) for level in levels[table.kept].tolist()]


def _hours(table: Table) -> list[str | None]:
    cells = table.cells("hours")
    hours = [_readable_hours(text) for text in cells.texts.to_pylist()]
    unreadable = [
        one is None and bool(clean_text(text))
        for one, text in zip(hours, cells.texts.to_pylist(), strict=True)
    ]
    why = "without its hours, which are not like 'Mo-Fr 12:00-22:00; Su off'"
    table.note(cells.by_row(np.array(unreadable)), why, "hours")
    return [hours[code] for code in cells.codes[table.kept]]


def _timezones(table: Table) -> list[str | None]:
    """Returns the IANA name of each kept row's zone, in its proper case."""
    cells = table.cells("timezone")
    _, unreadable = cells.numbers(lambda text: bool(timezone_named(text)) or None)
    table.note(unreadable, "without its timezone, which is not a name like Europe/Madrid", "timezone")
    return [timezone_named(text) if text else None for text in cells[table.kept].to_list()]


def _positions(table: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    found = {}
    faulty = np.zeros(len(table.kept), bool)
    for column, limit in LIMITS.items():
        found[column], unreadable = degrees_in(table, column)
        table.note(
            unreadable & ~faulty, f"without its position, as the {column} is not -{limit} to {limit}", column
        )
        faulty |= unreadable
    latitudes, longitudes = found.values()
    halves = np.isnan(latitudes) != np.isnan(longitudes)
    table.note(halves & ~faulty, "without its position, as only one of latitude and longitude is given")
    nowhere = (latitudes == 0) & (longitudes == 0)
    table.note(nowhere, "without its position, as 0, 0 stands for an unknown one")
    latitudes[halves | nowhere] = longitudes[halves | nowhere] = np.nan
    return latitudes, longitudes


def _degrees(text: str, limit: int, ends: str) -> float | None:
    """Takes `-77.01` and `77.01° W`."""
    degrees = parse_number(text.rstrip(ends).rstrip("° "))
    if degrees is None or abs(degrees) > limit:
        return None
    return -abs(degrees) if text.endswith(ends[1]) else degrees


def _readable_hours(text: str) -> str | None:
    """Returns the hours in OpenStreetMap's syntax, or None."""
    for hours in (text, hours_by_day(text)):
        with suppress(HoursError):
            weekly_spans(hours or "")
            return hours
    return None
