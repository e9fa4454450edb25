"""The restaurants table. A detail that cannot be read is left out and counted; the restaurant stays."""

import zoneinfo
from functools import partial

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.closures import read_closed
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import HoursError, weekly_spans
from megusta_recommender.data.tables.table import Table
from megusta_recommender.data.values import category_names, known, number, price_level


def read_restaurants(table: Table) -> dict[str, Restaurant]:
    ids = table.ids("restaurant_id")
    table.require("restaurant_id", ids)
    rows = np.flatnonzero(table.kept)
    last = np.full(len(ids.texts), -1)
    np.maximum.at(last, ids.codes[rows], rows)
    table.skip(last[ids.codes] != np.arange(len(ids.codes)), "listed again further down, where it counts")

    latitudes, longitudes = _positions(table)
    prices, unreadable = table.cells("price").numbers(price_level)
    table.note(unreadable, "without its price, which is not 1 to 4 or $ to $$$$", "price")
    hours = table.cells("hours")
    readable, unreadable = hours.numbers(_readable_hours)
    table.note(unreadable, "without its hours, which are not like 'Mo-Fr 12:00-22:00; Su off'", "hours")

    kept = table.kept
    restaurants = map(
        Restaurant,
        ids[kept].to_list(),
        [" ".join(name.split()) or None for name in table.cells("name")[kept].to_list()],
        [None if np.isnan(degrees) else degrees for degrees in latitudes[kept].tolist()],
        [None if np.isnan(degrees) else degrees for degrees in longitudes[kept].tolist()],
        map(category_names, table.cells("categories")[kept].to_list()),
        map(known, table.cells("city")[kept].to_list()),
        [None if np.isnan(price) else int(price) for price in prices[kept].tolist()],
        [
            text if fine == 1 else None
            for text, fine in zip(hours[kept].to_list(), readable[kept], strict=True)
        ],
        _timezones(table),
        read_closed(table)[kept].tolist(),
    )
    return {restaurant.restaurant_id: restaurant for restaurant in restaurants}


def _timezones(table: Table) -> list[str | None]:
    """Returns the IANA name of each kept row's zone, in its proper case."""
    cells = table.cells("timezone")
    names = zoneinfo.available_timezones() - {"localtime", "Factory"} if "timezone" in table.columns else ()
    zones = {name.casefold(): name for name in names}
    _, unreadable = cells.numbers(lambda text: text.replace(" ", "_") in zones or None)
    table.note(unreadable, "without its timezone, which is not a name like Europe/Madrid", "timezone")
    return [zones.get(text.casefold().replace(" ", "_")) for text in cells[table.kept].to_list()]


def _positions(table: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    found = {}
    faulty = np.zeros(len(table.kept), bool)
    for column, limit, ends in (("latitude", 90, "ns"), ("longitude", 180, "ew")):
        found[column], unreadable = table.cells(column).numbers(partial(_degrees, limit=limit, ends=ends))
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
    degrees = number(text.rstrip(ends).rstrip("° "))
    if degrees is None or abs(degrees) > limit:
        return None
    return -abs(degrees) if text.endswith(ends[1]) else degrees


def _readable_hours(text: str) -> float | None:
    try:
        weekly_spans(text)
    except HoursError:
        return None
    return 1
