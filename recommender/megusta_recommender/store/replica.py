"""Serves from a PostgreSQL store: writes go to the database, and reads to a mirror.

One thread keeps the mirror up to date, and requests wait for it. So many at once share one round trip, and
none hangs with the database.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from sqlalchemy import CompoundSelect, Connection

from megusta_common.errors import MegustaError, StoreUnavailable
from megusta_common.progress import log
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.store import queries
from megusta_recommender.store.mirror import Mirror
from megusta_recommender.store.postgres import PostgresStore
from megusta_recommender.store.records import StoreStatus
from megusta_recommender.store.writer import Writer

READ_PATIENCE = 1.0  # seconds of silence after which answers are stale
WRITE_PATIENCE = 10.0  # and after which a statement has failed
POLL_SECONDS = 0.1  # between two polls of the database, when no request asks for one
EVICTION_SECONDS = 5


class Replica:
    """Gives a worker the same reads and writes as a `SqliteStore`, and stale reads in an outage."""

    def __init__(self, database: PostgresStore, oldest_change: Callable[[], int]) -> None:
        """The mirror leaves out the events up to `oldest_change()`, which every version holds."""
        self._database, self._oldest_change, self._mirror = database, oldest_change, Mirror(oldest_change())
        self._evicted_at = time.monotonic()
        self.deletions, self.user_key = database.deletions, database.user_key
        self._progress, self._one_writer = threading.Condition(), threading.Lock()
        self._poll_began = self._polled = 0.0  # when the latest poll began, and the latest that has ended
        self._outage = ""
        self._poll_wanted, self._closed = threading.Event(), False
        self._poll()
        database.patience = WRITE_PATIENCE
        self._thread = threading.Thread(target=self._poll_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._poll_wanted.set()
        self._thread.join()
        self._mirror.close()
        self._database.close()

    def is_replaced(self) -> bool:
        return self._database.is_replaced()

    def release(self) -> None:
        self.close()

    def catch_up(self) -> StoreStatus:
        """Waits until the mirror has every change that was acknowledged before this call, or is stale."""
        stale = not self._wait_for_poll(time.monotonic())
        return self._mirror.lookups.status()._replace(stale=stale)

    def reading(self) -> AbstractContextManager[Connection]:
        """Opens a transaction on the mirror, which has the whole catalogue but not every event."""
        return self._mirror.transaction()

    def fetch(self, query: CompoundSelect[Any], **parameters: Any) -> Sequence[Any]:
        if parameters["since"] < self._mirror.events_since and not self._outage:
            return self._database.fetch(query, **parameters)
        return self._mirror.lookups.rows(query, **parameters)

    def changed_among(self, keys: Sequence[str], since: int) -> set[str]:
        if since < self._mirror.events_since and not self._outage:
            return self._database.changed_among(keys, since)
        with self.reading() as connection:
            return queries.changed_among(connection, keys, since)

    def preferences_of(self, key: str) -> Preferences | None:
        return self._mirror.lookups.preferences_of(key)

    def primary(self) -> PostgresStore:
        """Returns the database, or fails at once in an outage, so that no thread is left waiting for it."""
        if outage := self._outage:
            raise StoreUnavailable(outage)
        return self._database

    def user_ids(self) -> list[str]:
        return self.primary().user_ids()

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        self.primary()
        with self._one_writer, self.primary().writing() as writer:  # again, for those that queued
            yield writer

    def recover(self, change: int) -> None:
        """Returns once the mirror has reached `change`. See `Store.recover`."""
        while self._mirror.change < change:
            self.primary().recover(change)
            self._wait_for_poll(time.monotonic())

    def _wait_for_poll(self, moment: float) -> bool:
        """Waits for a poll that began after `moment`. It returns False in an outage."""
        with self._progress:
            while self._polled <= moment and not self._outage:
                if self._poll_began <= moment:
                    self._poll_wanted.set()
                if not self._progress.wait(READ_PATIENCE) and self._polled <= moment:
                    self._set_outage(f"The database {self._database.address.name} does not answer.")
            return not self._outage

    def _poll_forever(self) -> None:
        while not self._closed:
            self._poll_wanted.wait(POLL_SECONDS)
            with self._progress:
                self._poll_wanted.clear()
                self._poll_began = time.monotonic()
            outage = ""
            try:
                self._poll()
            except MegustaError as error:
                outage = str(error)
            except Exception as error:  # whatever it is, this thread must go on
                outage = f"Following the database failed with {type(error).__name__}."
            with self._progress:
                self._polled = self._poll_began
                self._set_outage(outage)

    def _poll(self) -> None:
        last = self._database.last_change()
        if last < self._mirror.change:  # as after a failover to a standby that was behind
            log.error("The database has lost the changes after number %d.", last)
            self._database.recover(self._mirror.change)
        if last != self._mirror.change:
            with self._database.reading() as source:
                self._mirror.sync_from(source, self._notify_progress)
        if time.monotonic() > self._evicted_at + EVICTION_SECONDS:
            self._mirror.evict_events(self._oldest_change())
            self._evicted_at = time.monotonic()

    def _notify_progress(self) -> None:
        with self._progress:
            self._progress.notify_all()

    def _set_outage(self, outage: str) -> None:
        if outage and not self._outage:
            log.error("Answers are stale, and writes are refused. %s", outage)
        elif self._outage and not outage:
            log.info("The database answers again.")
        self._outage = outage
        self._progress.notify_all()
