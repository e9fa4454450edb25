"""Reads a file of events as DATA's are read, and turns its rows into requests for feedback."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_common.errors import InvalidRequest
from megusta_recommender.core.arrays import Rows
from megusta_recommender.core.query import as_given
from megusta_recommender.data.clocks import set_local_clock
from megusta_recommender.data.dataset import KINDS, ORDER, REVIEW, Restaurant, is_visit
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.event_tables import read_event_tables
from megusta_recommender.data.folder import find_parts
from megusta_recommender.data.formats.read import read_table
from megusta_recommender.data.kinds import check_types, kind_in
from megusta_recommender.data.layouts import EVENT_TABLES, REVIEWS, check_mapping
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.values import parse_number
from megusta_recommender.live.user_record import moment_of
from megusta_recommender.schemas.changes import Event, FeedbackRequest
from megusta_recommender.schemas.requests import MOST_IDS


class FeedbackFile:
    """Holds a file's events, every one of which has been checked."""

    def __init__(self, file: Path, options: ReadOptions, restaurant: Callable[[str], Restaurant]) -> None:
        """`options` must have the version's scale. `restaurant` finds one by its id, for its time zone."""
        if file.is_dir():
            raise DataError(f"{file} is a folder. Name one file of events.")
        check_mapping(options.columns)
        check_types(options.types)
        (name,) = find_parts(file).events
        table = read_table(file, replace(REVIEWS, names=(name, REVIEWS.table), unused=()), options)
        # These come first, as the reader lets go of their columns.
        self._texts = table.cells("text")
        ids = {column: table.ids(column) for column in ("order_id", "event_id", "review_id")}
        (part,), _ = read_event_tables([table], options, None)
        self._table, self._part = table, part

        # The reader gives a cancelled row no kind, and takes clicks for visits where there is nothing else.
        stated = table.cells("type").numbers(partial(kind_in, types=options.types))[0]
        unstated = np.where(part.cancelled, KINDS.index(EVENT_TABLES[name] or KINDS[ORDER]), part.events.kind)
        self._kind = kind = np.where(stated >= 0, stated, unstated).astype(np.int8)
        self._ids = np.full(len(kind), "", object)
        been = is_visit(kind) & (kind != REVIEW)  # a review may name the order that it is of
        for column, rows in ("order_id", been), ("event_id", True), ("review_id", kind != REVIEW):
            wanted = (self._ids == "") & ids[column].filled() & rows
            self._ids[wanted] = ids[column][wanted].to_list()
        table.kept |= part.cancelled & (self._ids != "")
        set_local_clock(part, {id_: restaurant(id_) for id_ in part.restaurants.texts.to_pylist() if id_})
        self._name_undated(file)
        if table.positions.get("value") == table.positions.get("rating"):
            table.choose("value", None)
        self._values = table.cells("value").numbers(parse_number)[0]
        self._request_ids = table.ids("request_id")
        self.rows = np.flatnonzero(table.kept)
        self.report = table.finish()
        self.report.notes.clear()  # they tell what a training would make of the file alone
        for _ in self.requests():  # so that a fault in the last row stops the first from being sent
            pass

    def requests(self) -> Iterator[FeedbackRequest]:
        """Yields the events in the file's order, as many at a time as a request may have."""
        for start in range(0, len(self.rows), MOST_IDS):
            yield FeedbackRequest(list(self._events(self.rows[start : start + MOST_IDS])))

    def _name_undated(self, file: Path) -> None:
        """Gives an id to each event that has neither one nor a date, so that the file may be sent again."""
        events = self._part.events
        rows = np.flatnonzero(self._table.kept & np.isnan(events.day) & (self._ids == ""))
        columns: list[NDArray[Any]] = [events.pair_keys(), self._kind, events.rating]
        again = pd.DataFrame({at: column[rows] for at, column in enumerate(columns)}).duplicated(keep="last")
        self._table.kept[rows[again]] = False
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        self._ids[rows] = [f"file-{digest}-{row}" for row in rows.tolist()]

    def _events(self, rows: Rows) -> Iterator[Event]:
        part, events = self._part, self._part.events[rows]
        columns = {
            "user_id": part.users[rows].to_list(),
            "restaurant_id": part.restaurants[rows].to_list(),
            "type": [KINDS[kind] for kind in self._kind[rows]],
            "rating": map(as_given, np.where(is_visit(self._kind[rows]), events.rating, np.nan)),
            "date": map(_date, events.day.tolist(), events.utc_offset.tolist()),
            "event_id": self._ids[rows],
            "status": ["cancelled" if cancelled else None for cancelled in part.cancelled[rows]],
            "request_id": self._request_ids[rows].to_list(),
            "value": self._values[rows].tolist(),  # NaN becomes null
            "text": self._texts[rows].to_list(),
        }
        for row, *values in zip(rows.tolist(), *columns.values(), strict=True):
            try:
                yield Event.of(
                    None, {name: each for name, each in zip(columns, values, strict=True) if each != ""}
                )
            except InvalidRequest as error:
                raise DataError(f"{self._table.name}, {self._table.where(row)}: {error}") from None


def _date(day: float, utc_offset: float) -> str | None:
    if not (moment := moment_of(day, utc_offset)):
        return None
    if utc_offset == 0:  # it may have had no zone, and is then still the same as DATA's
        return moment.replace(tzinfo=None).isoformat()
    return (moment.date() if math.isnan(utc_offset) and day.is_integer() else moment).isoformat()
