"""Reads requests' bodies, with limits on their pace, on the threads that wait and on the bytes held."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from queue import Empty, SimpleQueue
from typing import Any

from werkzeug.exceptions import (
    BadRequest,
    HTTPException,
    RequestEntityTooLarge,
    RequestTimeout,
    ServiceUnavailable,
)

CHUNK, CHUNK_SECONDS = 100_000, 10  # so many bytes, or the body's end, must arrive in so long
GRACE_SECONDS = 0.5  # a shorter wait is usual, and is not counted
MOST_WAITING = 128  # threads
SMALL = 1_000_000  # bytes of each body that are not counted, so that uploads never crowd out a list
MOST_HELD = 200_000_000  # bytes
MOST_DRAINED = 500_000_000  # bytes

_Arrival = SimpleQueue[bytes | None]  # gets the chunk, or None if the wait is cut short


class Bodies:
    """What the bodies in one worker share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[_Arrival, None] = {}  # the longest wait first
        self._held = 0

    def read(self, stream: Any, count: int) -> bytes:
        """Returns fewer than `count` bytes only at the body's end.

        Granian has no timeout for a body, and its `read` cannot be interrupted. `_read_cb`, on which its
        gevent support is built, can: it calls back with the bytes, and returns a way to cancel if it waits.
        """
        arrival = _Arrival()
        if (cancel := stream._read_cb(count, arrival.put)) is None:
            return arrival.get() or b""
        try:
            with suppress(Empty):
                return arrival.get(timeout=GRACE_SECONDS) or b""
            return self._wait(arrival)
        except HTTPException:
            cancel()
            raise

    def _wait(self, arrival: _Arrival) -> bytes:
        with self._lock:
            # The longest wait gives way. Refusing the newest would let stalled clients keep all others out.
            if len(self._waiting) >= MOST_WAITING:
                longest = next(iter(self._waiting))
                del self._waiting[longest]
                longest.put(None)
            self._waiting[arrival] = None
        try:
            chunk = arrival.get(timeout=CHUNK_SECONDS)
        except Empty:
            pace = f"{CHUNK // 1000} kB in {CHUNK_SECONDS} seconds"
            raise RequestTimeout(f"The body stopped, or came more slowly than {pace}.") from None
        finally:
            with self._lock:
                self._waiting.pop(arrival, None)
        if chunk is None:
            raise ServiceUnavailable("This worker is waiting for too many bodies. Send the request again.")
        return chunk

    def check_room(self, count: int) -> None:
        if self._held + count > MOST_HELD:
            raise ServiceUnavailable("This worker holds too many large bodies. Send the request again.")

    def hold(self, count: int) -> None:
        with self._lock:
            self.check_room(count)
            self._held += count

    def release(self, count: int) -> None:
        with self._lock:
            self._held -= count


class Body:
    """One request's body. Its bytes count as held from their arrival until `release`."""

    def __init__(self, bodies: Bodies, environ: dict[str, Any]) -> None:
        self._bodies, self._stream = bodies, environ["wsgi.input"]
        self._declared = int(environ.get("CONTENT_LENGTH") or 0)
        self._received = self._held = 0
        self._ended = False
        self.abandoned = False  # the wait for it was given up, so its connection cannot be used again

    def read(self, limit: int) -> bytes:
        _check_length(self._declared, limit)
        if self._declared > SMALL:
            self._bodies.check_room(self._declared - SMALL)
        with BytesIO() as content:  # closed on a refusal too, whose traceback would keep the bytes
            while not self._ended:
                count = content.write(self._next_chunk())
                _check_length(self._received, limit)
                if self._received > SMALL:
                    self._bodies.hold(count)
                    self._held += count
            if self._received < self._declared:
                raise BadRequest("The body ended before its Content-Length.")
            return content.getvalue()

    def release(self) -> None:
        if self._held:
            self._bodies.release(self._held)
            self._held = 0

    def drained_after(self, reply: bytes) -> Iterator[bytes]:
        """A client that sends its whole body before it reads would otherwise see only a broken pipe."""
        yield reply
        with suppress(HTTPException):
            while not self._ended and self._received < MOST_DRAINED:
                self._next_chunk()

    def _next_chunk(self) -> bytes:
        # Asking for no more than is due spares a small body the wait for its end, and a list 5% of its time.
        count = min(CHUNK, self._declared - self._received) if self._declared else CHUNK
        try:
            chunk = self._bodies.read(self._stream, count)
        except HTTPException:
            self.abandoned = True
            raise
        self._received += len(chunk)
        self._ended = len(chunk) < count or self._received == self._declared
        return chunk


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        raise RequestEntityTooLarge(f"The body is past this route's limit of {limit // 10**6} MB.")
