"""Settles which clock a table's times are on, and so each event's local time of day."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.agreement import FIRST_ROWS
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Events, Restaurant
from megusta_recommender.data.dates import NO_ZONE
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.local_time import utc_offsets

SMALL_HOURS = (1, 7)  # on the local clock, when few people eat


def with_local_clock(table: Table, events: Events, restaurants: Sequence[Restaurant]) -> Events:
    """Returns a table's events, whose offsets are as `read_times` gave them, with true days and offsets.

    A time in UTC takes its restaurant's offset. So does one without a zone, if it can be told to be either
    UTC or local time. Otherwise it stays as written, with an offset of 0.
    """
    in_utc, zoneless = events.utc_offset == 0, events.utc_offset == NO_ZONE
    if not (in_utc | zoneless).any():
        return events
    day, offsets = events.day, utc_offsets(events.day, events.restaurant, restaurants)
    if zoneless.any():
        is_local = _is_local(table.report.columns["date"], day, offsets, zoneless)
        if is_local:
            # The offset may be another at the true moment, hours from the one that was looked up.
            offsets[zoneless] = utc_offsets(day - offsets / 24, events.restaurant, restaurants)[zoneless]
            day = np.where(zoneless, day - offsets.astype(np.float64) / 24, day)
        elif is_local is None:
            offsets[zoneless] = 0
        clock = {True: "the restaurant's local time", False: "UTC", None: "both UTC and local time"}[is_local]
        meanings = table.report.meanings.get("date"), f"a time without a zone is taken as {clock}"
        table.report.meanings["date"] = "; ".join(filter(None, meanings))
    return replace(events, day=day, utc_offset=np.where(in_utc | zoneless, offsets, events.utc_offset))


def _is_local(
    heading: str, day: NDArray[np.float64], offsets: NDArray[np.float32], zoneless: NDArray[np.bool_]
) -> bool | None:
    """Tells local times from UTC by the column's name, or else by which leaves the small hours emptier."""
    if named := re.search("local|utc|gmt", alphanumeric(heading)):
        return named[0] == "local"
    rows = np.flatnonzero(zoneless & (offsets != 0))
    rows = rows[:: 1 + len(rows) // FIRST_ROWS]
    if_local, if_utc = (
        np.count_nonzero(np.digitize((24 * day[rows] + shift) % 24, SMALL_HOURS) == 1)
        for shift in (0, offsets[rows])
    )
    fewer, more = sorted((if_local, if_utc))
    beyond_chance = more - fewer > 3 * np.sqrt(more + fewer)
    return bool(if_local < if_utc) if beyond_chance and 3 * fewer < 2 * more else None
