"""Reads the tables of events row by row: who, where, when, of what kind, and with what rating."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import (
    DISMISS,
    KINDS,
    REVIEW,
    VISIT,
    Events,
    RatingScale,
    Restaurant,
    is_visit,
)
from megusta_recommender.data.dates import choose_date, read_times
from megusta_recommender.data.event_ids import Hashes, read_event_ids
from megusta_recommender.data.flat import facts_in_reviews
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.kinds import CANCELLED, LEFT_OUT, UNSTATED, read_types, refuse_unknown_types
from megusta_recommender.data.layouts import EVENT_TABLES
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.rating_column import choose_rating
from megusta_recommender.data.ratings import read_ratings
from megusta_recommender.data.restaurant_ids import branch_columns, branch_ids, choose_key, to_only_branches


@dataclass
class EventTable:
    """Holds every row of one table of events. `table.kept` marks those that count."""

    table: Table
    users: Cells
    restaurants: Cells
    events: Events  # whose users and restaurants are codes of the cells above
    event_ids: Hashes  # 0 for none
    cancelled: Mask  # rows that do not count, and take the others of their order with them
    branches_by: list[str]  # the columns that tell namesakes apart, where there are no ids
    texts: list[pa.Array]  # the column, in chunks
    facts: dict[str, Restaurant] = field(default_factory=dict)  # what the rows say of their restaurants

    def authors(self, review_ids: set[str]) -> dict[tuple[str, str], str]:
        """Returns the author of each of these reviews, superseded or not, by restaurant and review id."""
        if not review_ids or "review_id" not in self.table.positions:
            return {}
        ids = self.table.ids("review_id")
        is_wanted = pc.is_in(ids.texts, pa.array(review_ids)).to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(ids.by_row(is_wanted) & (self.users.codes > 0))
        restaurant, review, user = (cells[rows].to_list() for cells in (self.restaurants, ids, self.users))
        return dict(zip(zip(restaurant, review, strict=True), user, strict=True))


def read_event_tables(
    tables: Sequence[Table], options: ReadOptions, listing: Table | None
) -> tuple[list[EventTable], RatingScale]:
    """Reads the tables, with one scale for their ratings. `listing` is the restaurants table."""
    parts = [_read_rows(table, options, listing, is_first=table is tables[0]) for table in tables]
    visited = [is_visit(part.events.kind) for part in parts]
    ratings, scale = read_ratings(tables, visited, options)
    has_visits = any((rows & table.kept).any() for rows, table in zip(visited, tables, strict=True))
    branches = [part.restaurants for part in parts if part.branches_by]
    for part, rating in zip(parts, ratings, strict=True):
        table, kind = part.table, part.events.kind
        kind[kind == UNSTATED] = np.where(np.isnan(rating), np.int8(VISIT), np.int8(REVIEW))[kind == UNSTATED]
        if not has_visits:
            interest = ~is_visit(kind) & (kind != DISMISS)
            table.note(interest, "as visits, since there is nothing but clicks and saves to learn from")
            kind[interest] = VISIT
        if branches and not part.branches_by:
            part.restaurants = to_only_branches(part.restaurants, branches)
        part.events = replace(part.events, restaurant=part.restaurants.codes, rating=rating)
        if table.kept.any():
            part.facts = facts_in_reviews(
                table, part.users, part.restaurants, part.events.day, part.branches_by
            )
    for part in parts[1:]:
        _note_strangers(part, parts[0])
    return parts, scale


def _read_rows(table: Table, options: ReadOptions, listing: Table | None, is_first: bool) -> EventTable:
    """Reads all but the ratings, and the kinds that depend on them."""
    with ThreadPoolExecutor(1) as pool:
        numbering = pool.submit(table.ids, "user_id")  # takes as long as all the other columns
        kind, unknown = read_types(table, options.types)
        if named := EVENT_TABLES.get(table.schema.qualifiers[0]):
            kind[kind == UNSTATED] = KINDS.index(named)
        cancelled = kind == CANCELLED
        event_ids = read_event_ids(table, kind)
        names = _filled_from_order(table.ids("restaurant_id"), event_ids, cancelled)
        table.require("restaurant_id", names)
        choose_date(table)
        day, offset = read_times(table, options.day_first)
        users = _filled_from_order(numbering.result(), event_ids, cancelled)
    table.require("user_id", users)
    refuse_unknown_types(table, unknown)
    table.skip(kind == LEFT_OUT, "of a type that --type leaves out")
    for column, ids in (("user_id", users), ("restaurant_id", names)):
        table.note(ids.matches("^(NULL|null|None|NaN|nan)$"), f"a {column} that may mean nobody", column)

    if listing and is_first and table.kept.any():
        choose_key(listing, names)
    branches_by = branch_columns(table, users, names, listing) if table.kept.any() else []
    restaurants = branch_ids(table, names, branches_by)
    cancelled &= table.kept
    table.skip(cancelled, "cancelled, refunded, failed or a no-show")
    choose_rating(table, users, restaurants, options)
    events = Events(users.codes, restaurants.codes, np.empty(len(day), np.float32), day, kind, offset)
    return EventTable(
        table, users, restaurants, events, event_ids, cancelled, branches_by, table.release("text")
    )


def _filled_from_order(ids: Cells, event_ids: Hashes, cancelled: Mask) -> Cells:
    """Gives a cancellation that only names its order the user or the restaurant of that order."""
    if not cancelled.any() or not (lacking := cancelled & (ids.codes == 0) & (event_ids != 0)).any():
        return ids
    sources = (ids.codes > 0) & pd.Index(event_ids).isin(event_ids[lacking])
    known = pd.Series(ids.codes[sources]).groupby(event_ids[sources]).first()
    codes: NDArray[np.int32] = ids.codes.copy()
    codes[lacking] = known.reindex(event_ids[lacking], fill_value=0)
    return Cells(codes, ids.texts)


def _note_strangers(part: EventTable, first: EventTable) -> None:
    """Notes a table that has none of the first one's ids, as when one has e-mails and the other numbers."""
    pairs = {"user_id": (part.users, first.users), "restaurant_id": (part.restaurants, first.restaurants)}
    for column, (own, others) in pairs.items():
        if first.table.kept.any() and not pc.any(pc.is_in(own.texts[1:], others.texts)).as_py():
            part.table.note(part.table.kept, f"although no {column} is also in {first.table.name}", column)
