"""Takes lists from requests, and writes them to the store in a thread, which also attributes events.

Nothing here fails a request. A line that cannot be written is dropped and counted.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.data.dataset import today
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.store import attribution, list_log
from megusta_recommender.store.controls import read_settings
from megusta_recommender.store.list_log import LogLine
from megusta_recommender.store.store import REPLACED

THREAD_NAME = "request log"
WRITE_SECONDS = 0.5  # between two batches
UPKEEP_SECONDS = 5.0  # between two looks for events to attribute and lists to trim
LONGEST_UPKEEP = 2.0  # seconds, after which the rest waits for the next, so that other writes get their turn
MOST_WAITING = 500_000  # lines and their items, past which more are dropped

Lines = dict[str | None, list[LogLine]]  # by user key


class RequestLog:
    """Holds one process's lines until they are written. Threads may share one."""

    def __init__(self, store: LiveStore) -> None:
        self._store, self.dropped = store, 0
        self._waiting: Lines = {}
        self._writing: Lines = {}
        self._waiting_size, self._failure = 0, ""
        self._lock, self._one_writer, self._closed = threading.Lock(), threading.RLock(), threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, line: LogLine) -> None:
        with self._lock:
            if self._waiting_size > MOST_WAITING:
                self.dropped += 1
                return
            self._waiting_size += 1 + len(line.restaurant_ids)
            self._waiting.setdefault(line.user_key, []).append(line)
            _UNWRITTEN.add(self)
        if not self._thread:
            self.start()

    def unwritten(self, user_key: str) -> list[LogLine]:
        """Returns this process's lines of a user that the store may not have yet."""
        with self._lock:
            return [*self._writing.get(user_key, ()), *self._waiting.get(user_key, ())]

    def start(self) -> None:
        """Starts the thread, unless it runs already."""
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(
                    target=_run, name=THREAD_NAME, args=(weakref.ref(self), self._closed), daemon=True
                )
                self._thread.start()
                # The last to be registered runs first, so this precedes the store's own finalizers.
                atexit.unregister(_close_all)
                atexit.register(_close_all)

    def flush(self) -> None:
        """Writes the lines that are waiting, or drops them."""
        with self._one_writer:
            with self._lock:
                self._writing, self._waiting, self._waiting_size = self._waiting, {}, 0
            if lines := [line for own in self._writing.values() for line in own]:
                written = False
                with self._reporting_failure():
                    with self._store.primary().logging() as connection:
                        list_log.append_lines(connection, lines)
                    written, self._failure = True, ""
                with self._lock:
                    self.dropped += 0 if written else len(lines)
                    self._writing = {}
                    if not self._waiting:
                        _UNWRITTEN.discard(self)

    def catch_up(self, settled_only: bool = False) -> None:
        """Writes the lines, attributes the events so far, and trims the log to its bounds."""
        with self._one_writer, self._reporting_failure():
            self.flush()
            store, now, deadline = self._store.primary(), today(), time.monotonic() + LONGEST_UPKEEP
            with store.reading() as connection:
                settings, first = read_settings(connection), attribution.first_pending(connection)
                bounds = now - settings.log_days, settings.log_megabytes * 10**6
                last = list_log.last_to_trim(connection, *bounds)
            if first is not None and not (settled_only and first > now - attribution.SETTLING):
                after: int | None = 0
                while after is not None and time.monotonic() < deadline:
                    with store.logging() as connection:
                        after = attribution.attribute(connection, settings.attribution_hours / 24, now, after)
            while last:
                with store.logging() as connection:
                    list_log.trim(connection, last)
                    last = list_log.last_to_trim(connection, *bounds) if time.monotonic() < deadline else None

    def close(self) -> None:
        """Writes what is waiting, and lets the thread end."""
        self._closed.set()
        self.flush()

    def _work(self, with_upkeep: bool) -> bool:
        """Does the thread's work once, and tells whether it should go on."""
        with self._one_writer:
            if self._closed.is_set():
                return False
            if with_upkeep:
                self.catch_up(settled_only=True)
            else:
                self.flush()
        return True

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever it is, lists must go on
            is_expected = isinstance(error, MegustaError)
            failure = str(error) if is_expected else type(error).__name__
            if failure not in (self._failure, REPLACED):  # whoever removes a HOME gives up its log
                log.error("The log of lists cannot be written. %s", failure, exc_info=not is_expected)
            self._failure = failure


_UNWRITTEN = set[RequestLog]()  # those with lines, which must outlive a recommender that was not closed


def _close_all() -> None:
    for request_log in list(_UNWRITTEN):
        request_log.close()


def _run(reference: "weakref.ref[RequestLog]", closed: threading.Event) -> None:
    """Holds the log only while it works, so that a recommender that is let go of can be collected."""
    upkeep = time.monotonic() + UPKEEP_SECONDS
    while not closed.wait(WRITE_SECONDS):
        if is_due := time.monotonic() >= upkeep:
            upkeep = time.monotonic() + UPKEEP_SECONDS
        if not (request_log := reference()) or not request_log._work(is_due):
            return
        del request_log
