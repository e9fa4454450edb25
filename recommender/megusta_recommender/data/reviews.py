"""Joins the tables of events into one log, and finds the events that count and the reviews among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from megusta_recommender.data.dataset import REVIEW, VISIT, Events, ReviewTexts, is_visit
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.event_ids import Hashes
from megusta_recommender.data.event_tables import EventTable
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask
from megusta_recommender.data.precedence import is_superseded
from megusta_recommender.data.review_texts import read_texts

Rows = NDArray[np.int64]
_LARGE_ODD = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class JoinedEvents:
    """Holds the events of all tables, before their ids become row numbers."""

    user_ids: pa.Array  # by the codes in the other fields
    restaurant_ids: pa.Array
    events: Events  # by user and restaurant; in each pair the undated reviews, then the order of the rows
    reviews: Events  # those that count as reviews; the same object if all do
    texts: ReviewTexts


def join_events(parts: Sequence[EventTable]) -> JoinedEvents:
    """Joins the tables, and reports in each the rows that were cancelled later or given twice."""
    users, restaurants = (
        Cells.joined([getattr(part, ids) for part in parts]) for ids in ("users", "restaurants")
    )
    columns = ("rating", "day", "kind", "utc_offset")
    events = Events(
        users.codes,
        restaurants.codes,
        *(_join([getattr(part.events, name) for part in parts]) for name in columns),
    )
    ids = _join([part.event_ids for part in parts])
    ends = np.cumsum([len(part.events) for part in parts])[:-1]

    def skip(rows: Rows, why: str) -> None:
        marked = np.zeros(len(ids), bool)
        marked[rows] = True
        for part, own in zip(parts, np.split(marked, ends), strict=True):
            part.table.skip(own, why)

    cancellations = np.flatnonzero(_join([part.cancelled for part in parts]))
    skip(_cancelled_by(cancellations, events, ids), "cancelled by another row with the same id")
    kept = _join([part.table.kept for part in parts])
    if not (kept & is_visit(events.kind)).any():
        table = parts[0].table
        causes = "".join(f"; skipped {why}" for why in table.report.skipped)
        raise DataError(f"{table.name} has no reviews, visits, orders or bookings{causes}.")

    rows = _sorted_by_pair(events, np.flatnonzero(kept), len(restaurants.texts))
    events = events[rows]
    for part in parts:  # so that the rows in their first order are freed
        part.events = part.events[rows[:0]]
    if (repeated := _in_repeated_pair(events)).any():
        again = _is_given_again(events, ids[rows] if ids.any() else None)
        if again.any():
            skip(rows[again], "the same event or order again")
            events, rows, repeated = events[~again], rows[~again], repeated[~again]
    counts = is_visit(events.kind)
    if (contested := repeated & counts).any():
        counts[contested] = ~is_superseded(events[contested])
    reviews = events if counts.all() else events[counts]

    texts = ReviewTexts()
    if any(part.texts for part in parts):
        # What comes with an order or a booking that has no rating is a note to the kitchen or the courier.
        wanted = np.zeros(len(ids), bool)
        wanted[rows[counts]] = (reviews.kind <= VISIT) | ~np.isnan(reviews.rating)
        own = zip(parts, np.split(wanted, ends), strict=True)
        written = _join([read_texts(part.texts, marked) for part, marked in own])[rows[counts]]
        texts = ReviewTexts(written.tolist(), reviews.user, reviews.restaurant)[written != ""]
    return JoinedEvents(users.texts, restaurants.texts, events, reviews, texts)


def is_sent_again(events: Events, has_id: Mask | None = None) -> Mask:
    """Marks each dated event that a later row equals, so that an event given twice counts once.

    An event that has an id of its own is never marked, and takes the place of equal ones that have none.
    """
    pairs = events.pair_keys()
    # Sorting a hash is far quicker than comparing four columns, and leaves few rows to compare.
    rows = _sharing_a_hash(pairs * _LARGE_ODD + events.day.view(np.int64), ~np.isnan(events.day))
    if has_id is not None:
        rows = rows[np.argsort(has_id[rows], kind="stable")]
    columns = pairs[rows], events.day[rows], events.kind[rows], events.rating[rows]
    again = np.zeros(len(events), bool)
    again[rows] = pd.DataFrame(dict(enumerate(columns))).duplicated(keep="last")
    return again if has_id is None else again & ~has_id


def _is_given_again(events: Events, ids: Hashes | None) -> Mask:
    """Marks all but one row of each event. Of rows with one id, the one that supersedes stays."""
    if ids is None:
        return is_sent_again(events)
    has_id = ids != 0
    again = np.zeros(len(events), bool) if has_id.all() else is_sent_again(events, has_id)
    keys = _order_keys(events, ids) + events.kind
    rows = _sharing_a_hash(keys, has_id)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    group = pd.factorize(keys[rows])[0].astype(np.int32)
    again[rows] = is_superseded(replace(events[rows], user=group, restaurant=group))
    return again


def _cancelled_by(cancellations: Rows, events: Events, ids: Hashes) -> Rows:
    """Returns the rows of the orders that these rows cancel.

    A row that is both further down and of a later date stands, as when a failed payment is tried again.
    """
    if not len(cancellations := cancellations[ids[cancellations] != 0]):
        return np.zeros(0, np.int64)
    keys = _order_keys(events, ids)
    last = (
        pd.DataFrame({"row": cancellations, "day": events.day[cancellations]})
        .groupby(keys[cancellations])
        .max()
    )
    rows = np.flatnonzero(pd.Index(keys).isin(last.index) & is_visit(events.kind) & (events.kind != REVIEW))
    last = last.loc[keys[rows]]
    return np.asarray(rows[~((rows > last.row) & (events.day[rows] > last.day))])


def _order_keys(events: Events, ids: Hashes) -> NDArray[np.int64]:
    """Hashes each id with its user and restaurant, as every till may number its orders from 1."""
    return events.pair_keys() * _LARGE_ODD + ids.view(np.int64)


def _sharing_a_hash(hashes: NDArray[np.int64], among: Mask) -> Rows:
    ordered = hashes[among]
    ordered.sort()
    return np.flatnonzero(among & pd.Index(hashes, copy=False).isin(ordered[1:][ordered[1:] == ordered[:-1]]))


def _join(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def _in_repeated_pair(events: Events) -> NDArray[np.bool_]:
    """Marks the events, sorted by pair, whose pair has another. Most have none, and need no more work."""
    as_next = (events.user[:-1] == events.user[1:]) & (events.restaurant[:-1] == events.restaurant[1:])
    return np.asarray(np.append(as_next, False) | np.append(False, as_next))


def _sorted_by_pair(events: Events, rows: NDArray[np.int64], restaurants: int) -> NDArray[np.int64]:
    """Orders `rows` by user, restaurant and row, but for a pair's undated reviews, which come first.

    Sorting them as one number is several times quicker than a stable argsort. That takes a denser key
    than `pair_keys`, which leaves no bits for the row.
    """
    keys = np.ravel_multi_index((events.user[rows], events.restaurant[rows]), (2**31, restaurants))
    keys <<= 1
    keys |= ((events.kind != REVIEW) | ~np.isnan(events.day))[rows]
    bits = int(rows[-1]).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return rows[np.argsort(keys, kind="stable")]
    keys <<= bits
    keys |= rows
    keys.sort()
    return keys & ((1 << bits) - 1)
