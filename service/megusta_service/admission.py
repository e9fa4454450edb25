"""Admits requests to a worker. Each kind of slow one has a bounded queue, which lists and probes go past."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from werkzeug.exceptions import ServiceUnavailable

from megusta_recommender.schemas.changes import FeedbackRequest
from megusta_recommender.schemas.monitoring import DailyRatesRequest, LogRequest
from megusta_recommender.schemas.requests import (
    FEW,
    AudienceRequest,
    ListRequest,
    RecommendationsRequest,
    ScoresRequest,
)
from megusta_recommender.schemas.search import SearchRequest
from megusta_service.access import Access
from megusta_service.routing import Route

AT_ONCE = 2  # more would only take memory, and the interpreter's lock from lists
# The most requests of each kind in a worker, running or waiting. Each holds a thread.
MOST_WITH_PHOTOS, MOST_COSTLY, MOST_WRITES, MOST_VERSIONED, MOST_SEARCHES = 32, 128, 128, 128, 64
MOST_ADMITTED = MOST_WITH_PHOTOS + MOST_COSTLY + MOST_WRITES + MOST_VERSIONED + MOST_SEARCHES
LISTS_AT_ONCE = 32  # and other quick reads; more threads would only slow each other
LONGEST_WAIT = 60  # seconds
MANY = 1_000  # restaurants to score


class BoundedQueue:
    """Lets `at_once` requests run, and refuses any beyond `capacity`, counting those that wait."""

    def __init__(self, kind: str, capacity: int, at_once: int = AT_ONCE) -> None:
        self._refusal = f"This worker has too many {kind}. Send the request again."
        self._capacity_left, self._lock = capacity, threading.Lock()
        self._slots = threading.Semaphore(at_once)

    def check_capacity(self) -> None:
        if not self._capacity_left:
            raise ServiceUnavailable(self._refusal)

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Waits for a free slot, and holds it during the block."""
        with self._lock:
            self.check_capacity()
            self._capacity_left -= 1
        try:
            if not self._slots.acquire(timeout=LONGEST_WAIT):
                raise ServiceUnavailable(self._refusal)
            try:
                yield
            finally:
                self._slots.release()
        finally:
            with self._lock:
                self._capacity_left += 1


class Admission:
    """The queues of one worker."""

    def __init__(self) -> None:
        self._photos = BoundedQueue("requests with photos", MOST_WITH_PHOTOS)
        self._searches = BoundedQueue("searches by words", MOST_SEARCHES, at_once=1)  # each fills a core
        self._costly = BoundedQueue("costly requests", MOST_COSTLY)
        self._writes = BoundedQueue("writes", MOST_WRITES, at_once=MOST_WRITES)  # the store serialises them
        # They may wait while a staged version loads, or embeds uploads with an encoder of its own.
        self._versioned = BoundedQueue("requests that name a version", MOST_VERSIONED, LISTS_AT_ONCE)
        # One token a slot. `threading.Semaphore` would halve the rate of a worker with hundreds of clients.
        self._list_slots = SimpleQueue[None]()
        for _ in range(LISTS_AT_ONCE):
            self._list_slots.put(None)

    def check_capacity(self, route: Route) -> None:
        """Refuses a request before its body is read, if its route's queue is already full."""
        if "photo" in route.types:
            self._photos.check_capacity()

    def call(self, route: Route, arguments: dict[str, Any]) -> object:
        """Calls the route's handler once it has a slot. Probes and the console's files need none."""
        if route.access is Access.OPEN:
            return route.handler(**arguments)
        if queue := self._queue_for(route, arguments.get("body") or arguments.get("query")):
            with queue.slot():
                return route.handler(**arguments)
        self._list_slots.get()
        try:
            return route.handler(**arguments)
        finally:
            self._list_slots.put(None)

    def _queue_for(self, route: Route, request: object) -> BoundedQueue | None:
        if "photo" in route.types or _has_photo(request):
            return self._photos
        if isinstance(request, SearchRequest):
            return self._searches
        if _is_costly(request):
            return self._costly
        if route.writes:
            return self._writes
        return self._versioned if getattr(request, "version", None) else None


def _has_photo(request: object) -> bool:
    if isinstance(request, FeedbackRequest):
        return any(event.photo for event in request.events)
    return isinstance(request, ScoresRequest) and request.photo is not None


def _is_costly(request: object) -> bool:
    if isinstance(request, RecommendationsRequest):
        size = max(request.limit, len(request.history or ()))
        return bool(request.explain or request.user_ids) or size > FEW
    if isinstance(request, AudienceRequest | LogRequest | DailyRatesRequest):
        return True
    if isinstance(request, ListRequest):
        return request.limit > FEW
    if isinstance(request, ScoresRequest):
        return len(request.restaurant_ids) > MANY
    return isinstance(request, FeedbackRequest) and len(request.events) > FEW
