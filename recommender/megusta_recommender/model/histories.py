"""What some people have reviewed. It is all that a signal knows of a person."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import RatingScale, Reviews


@dataclass(frozen=True)
class Histories:
    """History `i` is entries `offsets[i]` to `offsets[i + 1]`, oldest first, with no place twice."""

    offsets: NDArray[np.int64]
    place: NDArray[np.int32]
    grade: NDArray[np.float32]  # see RatingScale.grade; NaN is a visit without a rating
    day: NDArray[np.float64]  # NaN where there is no date

    @classmethod
    def of(cls, reviews: Reviews, scale: RatingScale, users: int) -> "Histories":
        """One history for each of `users` user rows."""
        ordered = reviews[np.lexsort((reviews.place, np.nan_to_num(reviews.day, nan=-np.inf), reviews.user))]
        offsets = np.concatenate([[0], np.cumsum(np.bincount(ordered.user, minlength=users))])
        return cls(offsets, ordered.place, scale.grade(ordered.rating), ordered.day)

    @classmethod
    def one(
        cls, place: NDArray[np.int32], grade: NDArray[np.float32], day: NDArray[np.float64]
    ) -> "Histories":
        return cls(np.array([0, len(place)]), place, grade, day)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: NDArray[Any]) -> "Histories":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Histories(offsets, self.place[entries], self.grade[entries], self.day[entries])

    def parts(self, size: int) -> Iterator[tuple[slice, "Histories"]]:
        """Runs of `size` histories, each with where it lies."""
        for start in range(0, len(self), size):
            offsets = self.offsets[start : start + size + 1]
            own = slice(offsets[0], offsets[-1])
            some = Histories(offsets - offsets[0], self.place[own], self.grade[own], self.day[own])
            yield slice(start, start + size), some

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owner(self) -> NDArray[np.int64]:
        """Which history each entry belongs to."""
        return np.arange(len(self)).repeat(self.lengths)
