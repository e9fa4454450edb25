"""Requests that come in while one is being ranked are ranked together, in the next turn."""

import ctypes
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

Asked = TypeVar("Asked")
Answered = TypeVar("Answered")

LONGEST_WAIT = 0.05  # seconds
LARGEST_TURN = 16  # requests, past which no more are waited for
BUSY_TURNS = 20  # for so many after a shared turn, more requests are likely to be on their way
# Unlike `os.sched_yield` in Python 3.11, this lets go of the interpreter's lock too.
_yield_core = ctypes.CDLL(None).sched_yield


@dataclass(slots=True, eq=False)
class _Job(Generic[Asked, Answered]):
    request: Asked
    reply: Answered | None = None


class MicroBatcher(Generic[Asked, Answered]):
    """Half of a lone request's work is the same for ten.

    `answer_each` must only read, as a request may be answered twice.
    """

    def __init__(self, answer_each: Callable[[Sequence[Asked]], Sequence[Answered]]) -> None:
        self._answer_each = answer_each
        self._waiting: deque[_Job[Asked, Answered]] = deque()
        self._turn, self._busy = threading.Lock(), 0

    def answer(self, request: Asked) -> Answered:
        own: _Job[Asked, Answered] = _Job(request)
        self._waiting.append(own)
        if self._turn.acquire(timeout=LONGEST_WAIT):
            try:
                if own.reply is None:
                    self._answer_waiting(own)
            finally:
                self._turn.release()
        else:
            with suppress(ValueError):
                self._waiting.remove(own)
        # After a turn that was slow, or that some request failed, each is answered or fails alone.
        return self._answer_each([request])[0] if own.reply is None else own.reply

    def _answer_waiting(self, own: _Job[Asked, Answered]) -> None:
        self._let_others_in()
        jobs = []
        with suppress(IndexError):
            while True:
                jobs.append(self._waiting.popleft())
        self._busy = BUSY_TURNS if len(jobs) > 1 else max(self._busy - 1, 0)
        try:
            replies = self._answer_each([job.request for job in jobs]) if jobs else []
        except Exception:
            if jobs == [own]:
                raise
            return
        for job, reply in zip(jobs, replies, strict=True):
            job.reply = reply

    def _let_others_in(self) -> None:
        """With every core busy, requests that have arrived wait for one, and would each miss the turn."""
        seen = 0
        while self._busy and seen < (seen := len(self._waiting)) < LARGEST_TURN:
            _yield_core()
            _yield_core()  # the first runs the server's own thread, and the second those that it woke
