"""How much slow work a worker takes on. Each kind has a bounded queue, which lists and probes go past."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from werkzeug.exceptions import ServiceUnavailable

from megusta_recommender.schemas.requests import (
    FEW,
    FeedbackRequest,
    ListRequest,
    RecommendationsRequest,
    ScoresRequest,
)
from megusta_service.access import Access
from megusta_service.routing import Route

AT_ONCE = 2  # more would only take memory, and the interpreter's lock from lists
# The most requests of each kind in a worker, running or waiting. Each holds a thread.
MOST_WITH_PHOTOS, MOST_COSTLY, MOST_WRITES, MOST_NAMING_A_VERSION = 32, 128, 128, 128
MOST_ADMITTED = MOST_WITH_PHOTOS + MOST_COSTLY + MOST_WRITES + MOST_NAMING_A_VERSION
LISTS_AT_ONCE = 32  # and other quick reads; more threads would only slow each other
LONGEST_WAIT = 60  # seconds
MANY = 1_000  # restaurants to score


class Queue:
    def __init__(self, kind: str, most: int, at_once: int = AT_ONCE) -> None:
        self._busy = f"This worker has too many {kind}. Send the request again."
        self._room, self._lock, self._turns = most, threading.Lock(), threading.Semaphore(at_once)

    def check_room(self) -> None:
        if not self._room:
            raise ServiceUnavailable(self._busy)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._lock:
            self.check_room()
            self._room -= 1
        try:
            if not self._turns.acquire(timeout=LONGEST_WAIT):
                raise ServiceUnavailable(self._busy)
            try:
                yield
            finally:
                self._turns.release()
        finally:
            with self._lock:
                self._room += 1


class PhotoQueue(Queue):
    def __init__(self) -> None:
        super().__init__("requests with photos", MOST_WITH_PHOTOS)


class Admission:
    def __init__(self, photos: PhotoQueue) -> None:
        self._photos = photos
        self._costly = Queue("costly requests", MOST_COSTLY)
        self._writes = Queue("writes", MOST_WRITES, at_once=MOST_WRITES)  # the store makes them take turns
        # They may wait while a staged version loads, or embeds uploads with an encoder of its own.
        self._naming_a_version = Queue("requests that name a version", MOST_NAMING_A_VERSION, LISTS_AT_ONCE)
        # One token a turn. `threading.Semaphore` would halve the rate of a worker with hundreds of clients.
        self._list_turns = SimpleQueue[None]()
        for _ in range(LISTS_AT_ONCE):
            self._list_turns.put(None)

    def check_room(self, route: Route) -> None:
        """Refuses before the body is read, where the route alone tells that it would be refused after."""
        if "photo" in route.types:
            self._photos.check_room()

    def call(self, route: Route, arguments: dict[str, Any]) -> object:
        """Answers the request in its turn. Probes and the console's files need none."""
        if route.access is Access.OPEN:
            return route.answer(**arguments)
        if queue := self._queue_for(route, arguments.get("body") or arguments.get("query")):
            with queue.turn():
                return route.answer(**arguments)
        self._list_turns.get()
        try:
            return route.answer(**arguments)
        finally:
            self._list_turns.put(None)

    def _queue_for(self, route: Route, asked: object) -> Queue | None:
        if "photo" in route.types or _has_photo(asked):
            return self._photos
        if _is_costly(asked):
            return self._costly
        if route.writes:
            return self._writes
        return self._naming_a_version if getattr(asked, "version", None) else None


def _has_photo(asked: object) -> bool:
    if isinstance(asked, FeedbackRequest):
        return any(event.photo for event in asked.events)
    return isinstance(asked, ScoresRequest) and asked.photo is not None


def _is_costly(asked: object) -> bool:
    if isinstance(asked, RecommendationsRequest):
        return bool(asked.explain or asked.user_ids) or max(asked.limit, len(asked.history or ())) > FEW
    if isinstance(asked, ListRequest):
        return asked.limit > FEW
    if isinstance(asked, ScoresRequest):
        return len(asked.restaurant_ids) > MANY
    return isinstance(asked, FeedbackRequest) and len(asked.events) > FEW
