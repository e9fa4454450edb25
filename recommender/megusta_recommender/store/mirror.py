"""Keeps one process's own copy of what a PostgreSQL store holds and the versions do not.

It is a SQLite file without a name: it takes little memory, and goes with the process however that ends.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, StaticPool, and_, bindparam, exists, select, tuple_
from sqlalchemy.exc import DBAPIError

from megusta_common.errors import StoreUnavailable
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.schema import (
    clock,
    controls,
    events,
    metadata,
    photos,
    preferences,
    restaurants,
    reviews,
    tombstones,
    users,
)
from megusta_recommender.store.sqlite import Lookups, connect, engine_for_pool
from megusta_recommender.store.store import ROW_BATCH
from megusta_recommender.store.writer import delete_covered

STREAM_ABOVE = 10  # more than this are streamed, which takes further round trips

_CATALOGUE = tombstones, restaurants, photos, controls
_SINCE = {
    table: table.select().where(table.c.change > bindparam("since")) for table in (*_CATALOGUE, preferences)
}
_PAIR = events.c.user_key, events.c.restaurant_id
# Each event with its pair's review and its user, in one round trip.
_EVENTS_SINCE = (
    select(events, reviews, users)
    .outerjoin_from(events, reviews, and_(*(column == reviews.c[column.name] for column in _PAIR)))
    .join(users, users.c.user_key == events.c.user_key)
    .where(events.c.change > bindparam("since"))
    .order_by(events.c.change)
)
_PUT = {table: table.insert().prefix_with("OR REPLACE") for table in (events, reviews, users, *_SINCE)}
_DROP_REVIEW = reviews.delete().where(*(reviews.c[each.name] == bindparam(each.name) for each in _PAIR))
_DROP_UNUSED_REVIEW = _DROP_REVIEW.where(~exists().where(*(each == bindparam(each.name) for each in _PAIR)))
_CLOCK, _SET_CLOCK = clock.select(), clock.update()


class Mirror:
    """Copies the catalogue, the preferences, and the events after `events_since` with their reviews."""

    def __init__(self, events_since: int) -> None:
        self.events_since = events_since
        self.change = self._catalogue_change = 0  # the last ones that it holds
        raw_connection = connect("")
        self._engine = engine_for_pool(StaticPool(lambda: raw_connection))
        self.lookups = Lookups(raw_connection)
        with self.transaction() as connection:
            metadata.create_all(connection)
            connection.execute(
                clock.insert().values(last_change=0, last_catalogue_change=0, unscrubbed=False)
            )

    def close(self) -> None:
        self._engine.dispose()

    def sync_from(self, source: Connection, on_progress: Callable[[], None]) -> None:
        """Copies what is new. Readers never wait on `source`, and a call that fails may be made again."""
        latest, since = source.execute(_CLOCK).one(), max(self.change, self.events_since)
        streaming = {"yield_per": ROW_BATCH} if latest.last_change - since > STREAM_ABOVE else {}
        found = source.execute(_EVENTS_SINCE, {"since": since}, execution_options=streaming)
        for batch in found.partitions(ROW_BATCH):
            with self.transaction() as connection:
                _put_events(connection, batch)
            on_progress()
        if latest.last_preference_change > self.change:
            found = source.execute(_SINCE[preferences], {"since": self.change}, execution_options=streaming)
            for stated in found.mappings().partitions(ROW_BATCH):
                with self.transaction() as connection:
                    connection.execute(_PUT[preferences], list(map(dict, stated)))
                on_progress()
        tables = _CATALOGUE if latest.last_catalogue_change > self.change else ()
        changed = {
            table: source.execute(_SINCE[table], {"since": self.change}).mappings().all() for table in tables
        }
        catalogue = max(self._catalogue_change, latest.last_catalogue_change)
        with self.transaction() as connection:
            for row in changed.get(tombstones, ()) if self.change else ():
                tombstone = Tombstone(*(row[name] for name in Tombstone._fields))
                delete_covered(connection, tombstone, row["change"])
            for table, rows in changed.items():
                if rows:
                    connection.execute(_PUT[table], list(map(dict, rows)))
            connection.execute(
                _SET_CLOCK, {**latest._asdict(), "last_catalogue_change": catalogue, "identity": ""}
            )
        self.change, self._catalogue_change = latest.last_change, catalogue

    def evict_events(self, until: int) -> None:
        """Drops some events up to the change `until`, few enough that readers hardly wait."""
        self.events_since = max(self.events_since, until)
        old = select(*events.primary_key).where(events.c.change <= until).limit(ROW_BATCH)
        with self.transaction() as connection:
            evicted = events.delete().where(tuple_(*events.primary_key).in_(old)).returning(*_PAIR)
            if pairs := set(connection.execute(evicted)):
                connection.execute(_DROP_UNUSED_REVIEW, [pair._asdict() for pair in pairs])

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self.lookups.lock, self._engine.begin() as connection:
                yield connection
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            raise StoreUnavailable(f"The store's copy in the temporary folder failed: {cause}.") from error


def _put_events(connection: Connection, rows: Sequence[Any]) -> None:
    """Splits rows of `_EVENTS_SINCE` into their tables."""
    start = 0
    for table in events, reviews, users:
        names, end = table.c.keys(), start + len(table.c)
        distinct = dict.fromkeys(row[start:end] for row in rows)
        if found := [dict(zip(names, values, strict=True)) for values in distinct if values[0]]:
            connection.execute(_PUT[table], found)
        start = end
    # A cancellation may have left its pair without a review.
    if unreviewed := {row[:2] for row in rows if row.status and not row[len(events.c)]}:
        connection.execute(_DROP_REVIEW, [{"user_key": key, "restaurant_id": id_} for key, id_ in unreviewed])
