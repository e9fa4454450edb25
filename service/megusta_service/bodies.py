"""Reads request bodies, with limits on their pace, on the threads that wait and on the bytes held."""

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
MOST_RESERVED = 200_000_000  # bytes
MOST_DRAINED = 500_000_000  # bytes

_ChunkQueue = SimpleQueue[bytes | None]  # gets the chunk, or None if the wait is cut short


class BodyReader:
    """Reads chunks for all of a worker's requests, and enforces the limits that they share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[_ChunkQueue, None] = {}  # the longest wait first
        self._reserved = 0

    def read(self, stream: Any, count: int) -> bytes:
        """Returns fewer than `count` bytes only at the body's end.

        Granian has no timeout for a body, and its `read` cannot be interrupted. `_read_cb`, on which its
        gevent support is built, can: it calls back with the bytes, and returns a way to cancel if it waits.
        """
        chunks = _ChunkQueue()
        if (cancel := stream._read_cb(count, chunks.put)) is None:
            return chunks.get() or b""
        try:
            with suppress(Empty):
                return chunks.get(timeout=GRACE_SECONDS) or b""
            return self._wait(chunks)
        except HTTPException:
            cancel()
            raise

    def _wait(self, chunks: _ChunkQueue) -> bytes:
        with self._lock:
            # The longest wait gives way. Refusing the newest would let stalled clients keep all others out.
            if len(self._waiting) >= MOST_WAITING:
                longest = next(iter(self._waiting))
                del self._waiting[longest]
                longest.put(None)
            self._waiting[chunks] = None
        try:
            chunk = chunks.get(timeout=CHUNK_SECONDS)
        except Empty:
            pace = f"{CHUNK // 1000} kB in {CHUNK_SECONDS} seconds"
            raise RequestTimeout(f"The body stopped, or came more slowly than {pace}.") from None
        finally:
            with self._lock:
                self._waiting.pop(chunks, None)
        if chunk is None:
            raise ServiceUnavailable("This worker is waiting for too many bodies. Send the request again.")
        return chunk

    def check_capacity(self, count: int) -> None:
        if self._reserved + count > MOST_RESERVED:
            raise ServiceUnavailable("This worker holds too many large bodies. Send the request again.")

    def reserve(self, count: int) -> None:
        with self._lock:
            self.check_capacity(count)
            self._reserved += count

    def release(self, count: int) -> None:
        with self._lock:
            self._reserved -= count


class Body:
    """One request's body. Its bytes are reserved from their arrival until `release`."""

    def __init__(self, reader: BodyReader, environ: dict[str, Any]) -> None:
        self._reader, self._stream = reader, environ["wsgi.input"]
        self._content_length = int(environ.get("CONTENT_LENGTH") or 0)
        self._received = self._reserved = 0
        self._ended = False
        self.abandoned = False  # the wait for it was given up, so its connection cannot be used again

    def read(self, limit: int) -> bytes:
        """Returns the whole body, and refuses one of more than `limit` bytes."""
        _check_length(self._content_length, limit)
        if self._content_length > SMALL:
            self._reader.check_capacity(self._content_length - SMALL)
        with BytesIO() as content:  # closed on a refusal too, whose traceback would keep the bytes
            while not self._ended:
                count = content.write(self._next_chunk())
                _check_length(self._received, limit)
                if self._received > SMALL:
                    self._reader.reserve(count)
                    self._reserved += count
            if self._received < self._content_length:
                raise BadRequest("The body ended before its Content-Length.")
            return content.getvalue()

    def release(self) -> None:
        if self._reserved:
            self._reader.release(self._reserved)
            self._reserved = 0

    def send_then_drain(self, reply: bytes) -> Iterator[bytes]:
        """Yields the reply, and then discards the rest of the body.

        A client that sends its whole body before it reads would otherwise see only a broken pipe.
        """
        yield reply
        with suppress(HTTPException):
            while not self._ended and self._received < MOST_DRAINED:
                self._next_chunk()

    def _next_chunk(self) -> bytes:
        # Asking for no more than is due spares a small body the wait for its end, and a list 5% of its time.
        count = min(CHUNK, self._content_length - self._received) if self._content_length else CHUNK
        try:
            chunk = self._reader.read(self._stream, count)
        except HTTPException:
            self.abandoned = True
            raise
        self._received += len(chunk)
        self._ended = len(chunk) < count or self._received == self._content_length
        return chunk


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        raise RequestEntityTooLarge(f"The body is past this route's limit of {limit // 10**6} MB.")
