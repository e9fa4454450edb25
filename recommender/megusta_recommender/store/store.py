"""The one way to the live store."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, null, select, union_all
from sqlalchemy.exc import DBAPIError

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.errors import StoreUnavailable
from megusta_recommender.store import sqlite
from megusta_recommender.store.records import CatalogueChanges, LivePhoto, LiveReview, UserChanges
from megusta_recommender.store.schema import clock, photos, restaurants, reviews, tombstones, users
from megusta_recommender.store.writer import REVIEW_COLUMNS, Writer, tombstones_since


def _of_user(table: Table, *columns: ColumnElement[Any]) -> Select[Any]:
    return select(*columns).where(table.c.user_key == bindparam("key"), table.c.change > bindparam("since"))


# A tombstone comes as a review that never arrived.
_USER = union_all(
    _of_user(reviews, *REVIEW_COLUMNS),
    _of_user(tombstones, tombstones.c.restaurant_id, *(null() for _ in REVIEW_COLUMNS[1:])),
)


class Store:
    """Threads may share one. A process must open its own, after any fork."""

    def __init__(self, file: Path) -> None:
        with _failures_explained():
            self._engine = sqlite.connect(file)
            connection = self._engine.raw_connection()
        # Two queries precede every answer. They are compiled once and go straight to the driver, which
        # takes a tenth of the time.
        self._cursor, self._cursor_lock = connection.cursor(), threading.Lock()
        self._catalogue_query = str(select(clock.c.catalogue).compile(self._engine))
        self._user_query = str(_USER.compile(self._engine))
        self._one_writer = threading.Lock()  # fairer than the database's own sleep and retry
        connection.detach()
        self._closers = weakref.finalize(self, connection.close), weakref.finalize(self, self._engine.dispose)

    def close(self) -> None:
        for close in self._closers:
            close()

    def catalogue_change(self) -> int:
        """The number of the last change that was more than a review."""
        return int(self._ask(self._catalogue_query)[0][0])

    def user(self, key: str, since: int) -> UserChanges:
        rows = self._ask(self._user_query, key, since, key, since)
        written = [LiveReview(*row) for row in rows if row[3] is not None]
        return UserChanges(written, {row[0] for row in rows if row[3] is None})

    def user_ids(self) -> list[str]:
        with self._reading() as connection:
            return list(connection.scalars(select(users.c.user_id)))

    def catalogue(self, since: int) -> CatalogueChanges:
        with self._reading() as connection:
            return _catalogue(connection, since)

    def photos_until(self, change: int) -> list[LivePhoto]:
        with self._reading() as connection:
            return _photos(connection, photos.c.change <= change)

    def everything(self) -> tuple[CatalogueChanges, list[tuple[str, LiveReview]]]:
        """All changes as of one moment. Each review comes with its user's id."""
        query = select(users.c.user_id, *REVIEW_COLUMNS).join(users, users.c.user_key == reviews.c.user_key)
        with self._reading() as connection:
            rows = connection.execute(query.order_by(reviews.c.user_key, reviews.c.restaurant_id))
            written = [(user_id, LiveReview(*review)) for user_id, *review in rows]
            return _catalogue(connection, 0), written

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """One change, which is durable when the block ends. No other is made meanwhile, in any process."""
        with self._one_writer, _failures_explained(), self._engine.begin() as connection:
            yield Writer(connection)

    def number_after(self, change: int) -> None:
        """For a store that is younger than a version, which would take new changes for ones that it holds."""
        with self._reading() as connection:
            behind = _last_change(connection) < change
        if behind:
            with _failures_explained(), self._engine.begin() as connection:
                connection.execute(clock.update().where(clock.c.change < change).values(change=change))

    def empty_journal(self) -> None:
        with _failures_explained():
            sqlite.empty_journal(self._engine)

    def scrub(self) -> None:
        """Rewrites the database if a user was erased since the last time. Writes wait meanwhile."""
        with self._reading() as connection:
            last, unscrubbed = connection.execute(select(clock.c.catalogue, clock.c.unscrubbed)).one()
        if unscrubbed:
            with _failures_explained():
                sqlite.rewrite(self._engine)
                with self._engine.begin() as connection:
                    connection.execute(
                        clock.update().where(clock.c.catalogue == last).values(unscrubbed=False)
                    )

    def copy_to(self, file: Path) -> None:
        with _failures_explained():
            sqlite.copy(self._engine, file)

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with _failures_explained(), self._engine.connect() as connection:
            yield connection

    def _ask(self, query: str, *parameters: object) -> Any:
        try:
            with self._cursor_lock:
                self._cursor.execute(query, parameters)
                return self._cursor.fetchall()
        except sqlite3.Error as error:
            raise _unavailable(error) from error


def _last_change(connection: Connection) -> int:
    return int(connection.execute(select(clock.c.change)).scalar_one())


def _catalogue(connection: Connection, since: int) -> CatalogueChanges:
    put = select(restaurants.c.record).where(restaurants.c.change > since).order_by(restaurants.c.change)
    return CatalogueChanges(
        _last_change(connection),
        tombstones_since(connection, since),
        [msgspec.json.decode(record, type=Restaurant) for record in connection.scalars(put)],
        _photos(connection, photos.c.change > since),
    )


def _photos(connection: Connection, condition: ColumnElement[bool]) -> list[LivePhoto]:
    query = select(*(photos.c[name] for name in LivePhoto._fields)).where(condition)
    return [LivePhoto(*row) for row in connection.execute(query.order_by(photos.c.change, photos.c.photo_id))]


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise _unavailable(error.orig) from error
    except sqlite3.Error as error:
        raise _unavailable(error) from error
    except OSError as error:
        raise _unavailable(error.strerror) from error


def _unavailable(cause: object) -> StoreUnavailable:
    return StoreUnavailable(
        f"The live store failed: {cause}. Check that HOME's disk has room and is writable."
    )
