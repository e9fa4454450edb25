"""Reads restaurants' details. One that cannot be read is left out and counted, and the restaurant stays."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.closures import YES, read_closed
from megusta_recommender.data.columns import alphanumeric, match_columns
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.hours import HoursError, hours_by_day, weekly_spans
from megusta_recommender.data.layouts import (
    GEOJSON_POSITION,
    NESTED_ATTRIBUTE,
    NUMBERED_CATEGORY,
    OF_RESTAURANT,
    WHOLE_POSITION,
)
from megusta_recommender.data.values import (
    category_names,
    clean_text,
    fold_case,
    parse_number,
    price_level,
    timezone_named,
)

T = TypeVar("T")

LIMITS = {"latitude": 90, "longitude": 180}
WIDEST_KM = 200  # of a delivery radius; a larger number is in metres
COMPASS = {"latitude": "ns", "longitude": "ew"}
LEVEL, AMOUNT = r"^[1-4]([.,]00?)?$", r"^[\d.,]+$"
DEGREES = r"[-+]?\d+\.\d+"
LATITUDE_FIRST = re.compile(rf"\(?(?P<latitude>{DEGREES}) ?[,; ] ?(?P<longitude>{DEGREES})\)?")
# GeoJSON's array, and the point of a spatial database.
LONGITUDE_FIRST = re.compile(
    rf"(?i)(?:\[|point ?\()(?P<longitude>{DEGREES})[, ] ?(?P<latitude>{DEGREES})[])]"
)
NAME_IN_OBJECT = re.compile(r"""["'](?:name|title)["']: (["'])(.+?)\1[,}]""")
TRUE_KEY = re.compile(r"""(?i)["']([^"']+)["']: ?u?["']?(?:true|yes)\b""")


def read_restaurants(table: Table, ids: Cells) -> dict[str, Restaurant]:
    """Returns the restaurants by id. `ids` holds each row's, and of a restaurant's rows the last counts."""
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
        _read_detail(table, "hours", _readable_hours, "are not like 'Mo-Fr 12:00-22:00; Su off'"),
        _read_detail(table, "timezone", timezone_named, "is not a name like Europe/Madrid"),
        read_closed(table)[kept].tolist(),
        map(clean_text, table.cells("address")[kept].to_list()),
        map(clean_text, table.cells("description")[kept].to_list()),
        _read_detail(table, "delivery_radius_km", _kilometres, f"is not above 0 and up to {WIDEST_KM} km"),
        _attributes(table),
    )
    return {restaurant.restaurant_id: restaurant for restaurant in restaurants}


def choose_position(table: Table) -> None:
    """Reads a column that holds whole positions, where the table has none for the latitude alone."""
    if "latitude" in table.positions or "latitude" in table.schema.mapping:
        return
    for at in match_columns(WHOLE_POSITION, table.header):
        texts = table.sample(at)
        # Outside GeoJSON, an array comes in either order.
        is_geojson = match_columns(GEOJSON_POSITION, [table.header[at]])
        positions = [text for text in texts if _whole_position(text) and (is_geojson or text[0] != "[")]
        if 2 * len(positions) > len(texts):
            for column in LIMITS:
                table.candidates[column] = [at]
                table.choose(column, at)
            return


def degrees_in(table: Table, column: str) -> tuple[NDArray[np.float64], Mask]:
    """Returns each row's latitude or longitude, and the rows where it cannot be read."""
    return table.cells(column).numbers(partial(_degrees, column=column))


def _categories(table: Table) -> list[tuple[str, ...]]:
    """Reads categories, which may be objects that have names, or be spread over `categories/0` and so on."""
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


def _attributes(table: Table) -> list[tuple[str, ...]]:
    """Reads attributes from a list, from an object's true keys, or from columns like `attributes.vegan`."""
    nested = match_columns(NESTED_ATTRIBUTE, table.header)
    if table.positions.get("attributes") not in nested or table.is_mapped("attributes"):
        texts = table.cells("attributes")[table.kept].to_list()
        return [category_names(TRUE_KEY.findall(text) if "{" in text else text) for text in texts]
    columns = []
    for number, at in enumerate(nested, 1):
        table.choose(column := f"attributes {number}" if number > 1 else "attributes", at)
        key = re.sub(r"(?i)^\W*attributes[\W_]*", "", table.header[at]).replace(".", ": ")
        texts = table.cells(column)[table.kept].to_list()
        columns.append(texts if key.isdigit() else [key * bool(YES.fullmatch(x.casefold())) for x in texts])
    return [category_names(names) for names in zip(*columns, strict=True)]


def _prices(table: Table) -> list[int | None]:
    """Reads price levels. Among amounts 3 is an amount too, and under `range` it may be a distance."""
    cells = table.cells("price")
    levels, numbers = (cells.matches(pattern)[table.kept].sum() for pattern in (LEVEL, AMOUNT))
    amounts = 2 * levels < numbers or alphanumeric(table.report.columns.get("price", "")) == "range"

    def parse(text: str) -> int | None:
        return None if amounts and re.match(AMOUNT, text) else price_level(fold_case(text))

    return _read_detail(table, "price", parse, "is not a level from 1 to 4 or $ to $$$$")


def _kilometres(text: str) -> float | None:
    distance = parse_number(fold_case(text).removesuffix("km").strip())
    return distance if distance and 0 < distance <= WIDEST_KM else None


def _read_detail(table: Table, column: str, parse: Callable[[str], T | None], fault: str) -> list[T | None]:
    """Returns each kept row's value, and notes the rows for which `parse` gives None."""
    cells = table.cells(column)
    values = [parse(text) if clean_text(text) else None for text in cells.texts.to_pylist()]
    unreadable = cells.filled() & cells.by_row(np.array([value is None for value in values]))
    table.note(unreadable, f"without its {column}, which {fault}", column)
    return [values[code] for code in cells.codes[table.kept]]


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


def _whole_position(text: str) -> re.Match[str] | None:
    return LATITUDE_FIRST.fullmatch(text) or LONGITUDE_FIRST.fullmatch(text)


def _degrees(text: str, column: str) -> float | None:
    """Parses `-77.01` or `77.01° W`, or takes this column's half of a whole position."""
    whole = _whole_position(text)
    degrees = parse_number(whole[column] if whole else text.rstrip(COMPASS[column]).rstrip("° "))
    if degrees is None or abs(degrees) > LIMITS[column]:
        return None
    return -abs(degrees) if text.endswith(COMPASS[column][1]) else degrees


def _readable_hours(text: str) -> str | None:
    """Returns the hours in OpenStreetMap's syntax, or None."""
    for hours in (text, hours_by_day(text)):
        with suppress(HoursError):
            weekly_spans(hours or "")
            return hours
    return None
