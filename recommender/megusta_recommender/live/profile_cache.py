"""Keeps the profiles of users with live changes, so that a request reads only the changes after those."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.query import UserProfile
from megusta_recommender.live.merging import NumberedEvents, is_among

MOST_ENTRIES = 500_000  # events and reviews, of about 35 bytes each
ENTRIES_A_USER = 150  # what a profile's objects take beside those


class LiveProfile(NamedTuple):
    """Holds a profile, with what it takes to lay further changes over it.

    Numbers below zero mark what came from the version.
    """

    change: int  # it has every change up to this one, and perhaps later ones
    profile: UserProfile
    event_numbers: NDArray[np.int64]  # of the profile's events
    reviews: NumberedEvents  # the profile's history
    trained_reviews: NumberedEvents  # the version's, less what was deleted or cancelled

    @property
    def size(self) -> int:
        return ENTRIES_A_USER + len(self.event_numbers) + len(self.reviews) + len(self.trained_reviews)


class ProfileCache:
    """Holds the most recently used profiles by user key. Threads may share one."""

    def __init__(self) -> None:
        self._profiles: OrderedDict[str, LiveProfile] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def get(self, key: str) -> LiveProfile | None:
        with self._lock:
            if profile := self._profiles.get(key):
                self._profiles.move_to_end(key)
        return profile

    def put(self, key: str, profile: LiveProfile) -> None:
        with self._lock:
            old = self._profiles.pop(key, None)
            self._size += profile.size - (old.size if old else 0)
            while self._size > MOST_ENTRIES and self._profiles:
                self._size -= self._profiles.popitem(last=False)[1].size
            self._profiles[key] = profile

    def without(self, keys: Collection[str], restaurants: Iterable[int]) -> "ProfileCache":
        """Leaves out these users, and those with events at these restaurants.

        It returns a copy, so that a request that began before a change cannot put back what it read.
        """
        copy = ProfileCache()
        with self._lock:
            copy._profiles, copy._size = self._profiles.copy(), self._size
        if copy._profiles and len(rows := np.fromiter(restaurants, np.int32)):
            logs = ((key, each.profile.events) for key, each in copy._profiles.items())
            keys = {*keys, *(key for key, log in logs if log and is_among(log.restaurant, rows).any())}
        copy._size -= sum(copy._profiles.pop(key).size for key in keys if key in copy._profiles)
        return copy
