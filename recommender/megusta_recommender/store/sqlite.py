"""Keeps the live store in a SQLite file.

Up to 3.51.2, SQLite can lose commits when one connection checkpoints just as another begins the write-ahead
log anew (the WAL-reset bug, sqlite.org/wal.html). So every write and every checkpoint here holds one lock
across all processes. The checkpoint on closing is safe, as SQLite makes it only with no other connection.
"""

import math
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    ClauseElement,
    CompoundSelect,
    Connection,
    Engine,
    Pool,
    QueuePool,
    Select,
    create_engine,
    event,
    select,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from megusta_common.errors import StoreUnavailable
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.store.deletions import DeletionLog
from megusta_recommender.store.migrating import revision
from megusta_recommender.store.queries import PREFERENCES, decode_preferences
from megusta_recommender.store.records import StoreStatus
from megusta_recommender.store.schema import clock
from megusta_recommender.store.sqlite_files import StoreFiles
from megusta_recommender.store.store import REPLACED, Store, disk_failure
from megusta_recommender.store.writer import Writer

PATIENCE = 30  # seconds that a write waits for another
MAX_WAL_BYTES = 4_000_000  # bytes, beyond which a write is followed by a checkpoint
_SETTINGS = "synchronous = FULL", "wal_autocheckpoint = 0", f"journal_size_limit = {MAX_WAL_BYTES}"
_STATUS = select(
    *clock.c["last_change", "last_catalogue_change", "last_event", "last_preference_change", "identity"]
)


def connect(uri: str, *settings: str) -> Any:
    connection = sqlite3.connect(uri, PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
    for setting in *settings, "secure_delete = ON":
        connection.execute(f"PRAGMA {setting}")
    return connection


def engine_for_pool(pool: Pool) -> Engine:
    # Parameters are ids, and errors get logged.
    engine = create_engine("sqlite://", pool=pool, hide_parameters=True)
    # Left to itself, the driver begins no transaction for a read, and two reads would see two states.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


@cache
def _sql(query: ClauseElement) -> str:
    return str(query.compile(dialect=sqlite.dialect(paramstyle="named")))


class Lookups:
    """Runs the queries that precede an answer on the bare driver, in a tenth of the time."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.lock, self._cursor = threading.Lock(), connection.cursor()

    def status(self) -> StoreStatus:
        change, catalogue_change, last_event, preference_change, identity = self.fetch(_sql(_STATUS))[0]
        return StoreStatus(change, catalogue_change, last_event, preference_change, bool(identity))

    def rows(self, query: ClauseElement, **parameters: Any) -> list[Any]:
        return self.fetch(_sql(query), **parameters)

    def preferences_of(self, key: str) -> Preferences | None:
        found = self.rows(PREFERENCES, key=key)
        return decode_preferences(found[0][0]) if found else None

    def close(self) -> None:
        with self.lock:
            self._cursor.connection.close()

    def fetch(self, query: str, **parameters: object) -> list[Any]:
        try:
            with self.lock:
                return self._cursor.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise disk_failure(error) from error


class SqliteStore(Store):
    """Keeps the store in `live.db`. Its identity is empty, as its path in HOME tells whose it is."""

    def __init__(self, file: Path, deletions: DeletionLog) -> None:
        """The file must exist, if only empty: one that was lost or moved is never made anew."""
        super().__init__("", deletions)

        def open_connection(*settings: str) -> Any:
            return connect(f"{file.absolute().as_uri()}?mode=rw", *settings, *_SETTINGS)

        self._files = StoreFiles(file)
        self._engine = engine_for_pool(QueuePool(open_connection, max_overflow=-1))
        self._finalizers: list[weakref.finalize[Any, Any]] = [weakref.finalize(self, self._engine.dispose)]
        with _translate_errors(), self._files.locked(math.inf), self._files.modifying():
            reader = open_connection("journal_mode = WAL", "schema_version")  # the read opens the journal
            self._lookups = Lookups(reader)
            self._finalizers.append(weakref.finalize(self, self._lookups.close))
            self._files.note_journal()
            with self._engine.begin() as connection:
                self.revision = revision(connection)

    def close(self) -> None:
        for close in self._finalizers:
            close()

    def is_replaced(self) -> bool:
        return not self._is_in_place()

    def release(self) -> None:
        files = self._files
        if files.is_overwritten or (files.has_own_log and not files.is_same_database):
            raise StoreUnavailable(
                f"Another program has replaced or changed {files.file}, and its write-ahead log may not "
                "fit it. Stop the service. If the file is from another time, delete live.db-wal and "
                "live.db-shm, and put the file there again. Then start the service."
            )
        if files.is_same_database and not files.has_other_journal:
            # Only the journal is gone. A connection that has it open can still save its writes.
            with _translate_errors(), files.locked(PATIENCE), files.modifying():
                if self._lookups.fetch("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    raise StoreUnavailable(REPLACED)
        self.close()

    def catch_up(self) -> StoreStatus:
        """Returns the status, which is stale once the store has been moved to PostgreSQL."""
        return self._lookups.status()

    def fetch(self, query: CompoundSelect[Any], **parameters: Any) -> list[Any]:
        return self._lookups.rows(query, **parameters)

    def look_up(self, query: Select[Any], **parameters: Any) -> list[Any]:
        return self._lookups.rows(query, **parameters)

    def preferences_of(self, key: str) -> Preferences | None:
        return self._lookups.preferences_of(key)

    def primary(self) -> Self:
        """Returns the store that has every table, which for a `Replica` is its database."""
        return self

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _translate_errors(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with super().writing() as writer:
            yield writer
        if any(tombstone.user_key for tombstone in writer.applied_tombstones):
            self._empty_journal()

    @contextmanager
    def logging(self) -> Iterator[Connection]:
        # Taking the lock would make its file again, and so fail a removal of HOME that is under way.
        if not self._files.has_lock:
            raise StoreUnavailable(REPLACED)
        with super().logging() as connection:
            yield connection

    def mark_moved(self, moved: bool) -> None:
        """Closes the store to every writer, or opens it again. A write under way ends first."""
        with self._transaction() as connection:
            connection.execute(clock.update().values(identity="moved" if moved else ""))

    def copy_to(self, file: Path) -> None:
        self._outside_transaction("VACUUM INTO ?", str(file))
        with closing(SqliteStore(file, self.deletions)) as copy:
            copy.mark_moved(False)

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._exclusive():
            with self._engine.begin() as connection:
                yield connection
            if not self._is_in_place(thoroughly=True):
                raise StoreUnavailable(REPLACED)
            with suppress(OSError, StoreUnavailable):  # the write is durable, and the next one tries again
                if self._files.log_bytes > MAX_WAL_BYTES:
                    self._checkpoint("PASSIVE")

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with _translate_errors(), self._files.locked(PATIENCE):
            if not self._is_in_place(thoroughly=True):
                raise StoreUnavailable(REPLACED)
            yield

    def _is_in_place(self, thoroughly: bool = False) -> bool:
        """One that was moved to PostgreSQL has no files, and goes on giving stale answers."""
        return self._finalizers[0].alive and (self._files.are_in_place(thoroughly) or self.catch_up().stale)

    def _rewrite(self) -> bool:
        # `secure_delete` zeroes a deleted row, but not a stale copy left behind when its page was split.
        with self._exclusive():
            self._outside_transaction("VACUUM")
        return self._empty_journal()

    def _empty_journal(self) -> bool:
        """Clears deleted text from the write-ahead log, and returns False if a long read prevents that."""
        with self._exclusive():
            return self._checkpoint("TRUNCATE")

    def _checkpoint(self, mode: str) -> bool:
        with self._files.modifying():
            return not self._outside_transaction(f"PRAGMA wal_checkpoint({mode})")[0]

    def _outside_transaction(self, statement: str, *parameters: str) -> Any:
        with (
            _translate_errors(),
            closing(self._engine.raw_connection()) as connection,
            closing(connection.cursor()) as cursor,
        ):
            cursor.execute(statement, parameters)
            return cursor.fetchone()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise disk_failure(error.orig) from error
    except (sqlite3.Error, OSError) as error:
        raise disk_failure(error) from error
