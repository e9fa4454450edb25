"""Ranks the requests that arrive during one batch together, as the next batch."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

LONGEST_WAIT = 0.05  # seconds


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
        self._lock = threading.Lock()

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
        jobs = []
        with suppress(IndexError):
            while True:
                jobs.append(self._waiting.popleft())
        try:
            replies = self._process_batch([job.request for job in jobs]) if jobs else []
        except Exception:
            if jobs == [own_job]:
                raise
            return
        for job, reply in zip(jobs, replies, strict=True):
            job.reply = reply
