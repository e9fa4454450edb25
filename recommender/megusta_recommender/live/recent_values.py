"""Keeps a bounded number of values in a worker, at less cost for each than a cache that orders them."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class RecentValues(Generic[Value]):
    """Holds the latest values up to a total size, and as many before those. Threads may share one."""

    def __init__(self, most: int) -> None:
        self._most, self._size = most, 0
        self._recent: dict[Hashable, Value] = {}
        self._older: dict[Hashable, Value] = {}

    def get(self, key: Hashable) -> Value | None:
        return self._recent.get(key) or self._older.get(key)

    def put(self, key: Hashable, value: Value, size: int = 1) -> None:
        recent = self._recent
        self._size += 0 if key in recent else size
        recent[key] = value
        if self._size > self._most and recent is self._recent:
            self._recent, self._older, self._size = {}, recent, 0
