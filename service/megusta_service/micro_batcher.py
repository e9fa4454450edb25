"""Ranks the requests that arrive during one batch together, as the next batch."""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

LONGEST_WAIT = 0.05  # seconds
LARGEST_BATCH = 16  # requests, past which no more are waited for
BUSY_BATCHES = 20  # for so many after a shared batch, more requests are likely to be on their way
# Under load this saves a seventh of a list's time. Python 3.11's `os.sched_yield` would keep the GIL.
_yield_core = ctypes.CDLL(None).sched_yield


@dataclass(slots=True, eq=False)
class _Job(Generic[Request, Reply]):
    request: Request
    reply: Reply | None = None


class MicroBatcher(Generic[Request, Reply]):
    """Batches concurrent calls, as half of a lone request's work is the same for ten.

    `process_batch` must only read, as a request may be processed twice.
    """

    def __init__(self, process_batch: Callable[[Sequence[Request]], Sequence[Reply]]) -> None:
        self._process_batch = process_batch
        self._waiting: deque[_Job[Request, Reply]] = deque()
        self._lock, self._busy = threading.Lock(), 0

    def submit(self, request: Request) -> Reply:
        """Returns the request's reply. Whichever thread gets the lock processes all that are waiting."""
        own_job: _Job[Request, Reply] = _Job(request)
        self._waiting.append(own_job)
        if self._lock.acquire(timeout=LONGEST_WAIT):
            try:
                if own_job.reply is None:
                    self._process_waiting(own_job)
            finally:
                self._lock.release()
        else:
            with suppress(ValueError):
                self._waiting.remove(own_job)
        # After a batch that was slow, or that some request failed, each is answered or fails alone.
        return self._process_batch([request])[0] if own_job.reply is None else own_job.reply

    def _process_waiting(self, own_job: _Job[Request, Reply]) -> None:
        self._wait_for_arrivals()
        jobs = []
        with suppress(IndexError):
            while True:
                jobs.append(self._waiting.popleft())
        self._busy = BUSY_BATCHES if len(jobs) > 1 else max(self._busy - 1, 0)
        try:
            replies = self._process_batch([job.request for job in jobs]) if jobs else []
        except Exception:
            if jobs == [own_job]:
                raise
            return
        for job, reply in zip(jobs, replies, strict=True):
            job.reply = reply

    def _wait_for_arrivals(self) -> None:
        """Yields the core to requests that have arrived but wait for one, and would miss the batch."""
        count = 0
        while self._busy and count < (count := len(self._waiting)) < LARGEST_BATCH:
            _yield_core()
            _yield_core()  # the first runs the server's own thread, and the second those that it woke
