"""Settles which clock a table's times are on, and so each event's local time of day."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.agreement import FIRST_ROWS
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.dates import NO_ZONE, moved
from megusta_recommender.data.event_tables import EventTable
from megusta_recommender.data.local_time import utc_offsets, utc_offsets_of_local

SMALL_HOURS = (1, 7)  # on the local clock, when few people eat
CLOCKS = {True: "are the restaurant's local time", False: "are UTC", None: "are taken as written"}


def set_local_clock(part: EventTable, known: Mapping[str, Restaurant]) -> None:
    """Turns the offsets that a table's times were written with into those of its restaurants' clocks.

    A time in UTC takes its restaurant's offset. So does one without a zone, if it can be told to be either
    UTC or local time. Otherwise it stays as written, with an offset of 0.
    """
    table, events = part.table, part.events
    zoneless = (events.utc_offset == NO_ZONE) & table.kept
    if not (unsettled := zoneless | (events.utc_offset == 0)).any():
        return
    unknown = Restaurant("")
    restaurants = [known.get(id_, unknown) for id_ in part.restaurants.texts.to_pylist()]
    offsets = utc_offsets(events.day, events.restaurant, restaurants)
    if zoneless.any():
        is_local = _is_local(table.report.columns["date"], events.day, offsets, zoneless)
        if is_local:
            np.copyto(
                offsets, utc_offsets_of_local(events.day, events.restaurant, restaurants), where=zoneless
            )
            part.events = replace(events, day=moved(events.day, np.where(zoneless, -offsets, 0)))
        elif is_local is None:
            offsets[zoneless] = 0
        meanings = table.report.meanings.get("date"), f"times without a zone {CLOCKS[is_local]}"
        table.report.meanings["date"] = "; ".join(filter(None, meanings))
    np.copyto(events.utc_offset, offsets, where=unsettled)


def _is_local(
    heading: str, day: NDArray[np.float64], offsets: NDArray[np.float32], zoneless: NDArray[np.bool_]
) -> bool | None:
    """Tells local times from UTC by the column's name, or else by which leaves the small hours emptier."""
    if named := re.search("local|utc|gmt", alphanumeric(heading)):
        return named[0] == "local"
    step = 1 + len(day) // FIRST_ROWS
    rows = step * np.flatnonzero(zoneless[::step] & (offsets[::step] != 0))
    if_local, if_utc = (
        np.count_nonzero(np.digitize((24 * day[rows] + shift) % 24, SMALL_HOURS) == 1)
        for shift in (0, offsets[rows])
    )
    fewer, more = sorted((if_local, if_utc))
    beyond_chance = more - fewer > 3 * np.sqrt(more + fewer)
    return bool(if_local < if_utc) if beyond_chance and 3 * fewer < 2 * more else None
