"""A PostgreSQL store as a serving process uses it: writes go to the database, and reads to a mirror.

One thread keeps the mirror up to date, and requests wait for it. So many at once share one round trip, and
none hangs with the database.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

from megusta_common.errors import MegustaError, StoreUnavailable
from megusta_common.progress import log
from megusta_recommender.store import queries
from megusta_recommender.store.mirror import Mirror
from megusta_recommender.store.postgres import PostgresStore
from megusta_recommender.store.records import Standing, UserChanges
from megusta_recommender.store.writer import Writer

READ_PATIENCE = 1.0  # seconds of silence after which answers are stale
WRITE_PATIENCE = 10.0  # and after which a statement has failed
IDLE_SECONDS = 0.1  # between two looks at the database, when no request asks for one
TIDY_SECONDS = 5


class Replica:
    def __init__(self, database: PostgresStore, learned: Callable[[], int]) -> None:
        """The mirror leaves out the events up to the change `learned()`, which every version holds."""
        self._database, self._learned, self._mirror = database, learned, Mirror(learned())
        self._tidied = time.monotonic()
        self.deletions, self.user_key = database.deletions, database.user_key
        self._news, self._one_writer = threading.Condition(), threading.Lock()
        self._looking = self._looked = 0.0  # when the latest look began, and the latest that has ended
        self._trouble = ""
        self._wanted, self._closed = threading.Event(), False
        self._look()
        database.patience = WRITE_PATIENCE
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._thread.join()
        self._mirror.close()
        self._database.close()

    def is_replaced(self) -> bool:
        return self._database.is_replaced()

    def release(self) -> None:
        self.close()

    def catch_up(self) -> Standing:
        """Unless it is stale, the mirror then has every change that was acknowledged before this call."""
        stale = not self._looked_after(time.monotonic())
        return Standing(self._mirror.lookups.standing().catalogue, stale)

    def reading(self) -> AbstractContextManager[Connection]:
        """The mirror's catalogue."""
        return self._mirror.connected()

    def user(self, key: str, since: int) -> UserChanges:
        if since < self._mirror.events_since and not self._trouble:
            return self._database.user(key, since)
        return self._mirror.lookups.user(key, since)

    def changed_among(self, keys: Sequence[str], since: int) -> set[str]:
        if since < self._mirror.events_since and not self._trouble:
            return self._database.changed_among(keys, since)
        with self.reading() as connection:
            return queries.changed_among(connection, keys, since)

    def user_ids(self) -> list[str]:
        return self._reachable().user_ids()

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        self._reachable()
        with self._one_writer, self._reachable().writing() as writer:  # again, for those that queued
            yield writer

    def recover(self, change: int) -> None:
        """Returns once the mirror has reached `change`. See `Store.recover`."""
        while self._mirror.change < change:
            self._reachable().recover(change)
            self._looked_after(time.monotonic())

    def _looked_after(self, moment: float) -> bool:
        """Waits for a look that began after it. False if there is trouble."""
        with self._news:
            while self._looked <= moment and not self._trouble:
                if self._looking <= moment:
                    self._wanted.set()
                if not self._news.wait(READ_PATIENCE) and self._looked <= moment:
                    self._report(f"The database {self._database.address.name} does not answer.")
            return not self._trouble

    def _reachable(self) -> PostgresStore:
        """At once, so that refused writes do not take up the threads that reads need."""
        if trouble := self._trouble:
            raise StoreUnavailable(trouble)
        return self._database

    def _follow(self) -> None:
        while not self._closed:
            self._wanted.wait(IDLE_SECONDS)
            with self._news:
                self._wanted.clear()
                self._looking = time.monotonic()
            trouble = ""
            try:
                self._look()
            except MegustaError as error:
                trouble = str(error)
            except Exception as error:  # whatever it is, this thread must go on
                trouble = f"Following the database failed with {type(error).__name__}."
            with self._news:
                self._looked = self._looking
                self._report(trouble)

    def _look(self) -> None:
        last = self._database.last_change()
        if last < self._mirror.change:  # as after a failover to a standby that was behind
            log.error("The database has lost the changes after number %d.", last)
            self._database.recover(self._mirror.change)
        if last != self._mirror.change:
            with self._database.reading() as source:
                self._mirror.take_in(source, self._wake)
        if time.monotonic() > self._tidied + TIDY_SECONDS:
            self._mirror.forget_some_events(self._learned())
            self._tidied = time.monotonic()

    def _wake(self) -> None:
        with self._news:
            self._news.notify_all()

    def _report(self, trouble: str) -> None:
        if trouble and not self._trouble:
            log.error("Answers are stale, and writes are refused. %s", trouble)
        elif self._trouble and not trouble:
            log.info("The database answers again.")
        self._trouble = trouble
        self._news.notify_all()
