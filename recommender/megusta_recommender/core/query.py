"""What the model is asked.

Training, evaluation and serving each build a `Query`, and hand it to the same code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Rows, starts_of
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.data.dataset import RatingScale, Reviews


@dataclass(frozen=True)
class Histories:
    """What some people have reviewed.

    History `i` is entries `offsets[i]` to `offsets[i + 1]`, oldest first, with no restaurant twice.
    """

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    centred_rating: Floats  # see RatingScale.centred; NaN is a visit without a rating
    day: NDArray[np.float64]  # NaN where there is no date

    @classmethod
    def of(cls, reviews: Reviews, scale: RatingScale, users: int) -> Self:
        """Returns one history for each of `users` user rows."""
        ordered = reviews[
            np.lexsort((reviews.restaurant, np.nan_to_num(reviews.day, nan=-np.inf), reviews.user))
        ]
        offsets = starts_of(np.bincount(ordered.user, minlength=users))
        return cls(offsets, ordered.restaurant, scale.centred(ordered.rating), ordered.day)

    @classmethod
    def single(cls, restaurant: NDArray[np.int32], centred_rating: Floats, day: NDArray[np.float64]) -> Self:
        return cls(np.array([0, len(restaurant)]), restaurant, centred_rating, day)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Rows) -> Self:
        starts = self.offsets[rows]
        offsets = starts_of(lengths := self.offsets[rows + 1] - starts)
        return self.with_entries(offsets, np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]))

    def with_entries(self, offsets: NDArray[np.int64], entries: Rows) -> Self:
        """Returns new histories, laid out by `offsets`, that are made of these entries."""
        return type(self)(offsets, self.restaurant[entries], self.centred_rating[entries], self.day[entries])

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owner(self) -> NDArray[np.int64]:
        """The history that each entry belongs to."""
        return np.arange(len(self)).repeat(self.lengths)


@dataclass(frozen=True)
class StoredHistories(Arrays):
    """Every user's history, laid out as in `Histories` but with the ratings as they were given."""

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    rating: Floats
    day: NDArray[np.float64]


@dataclass(frozen=True)
class Query:
    """All that is known of B people's requests, apart from the candidates.

    Every field but the histories has a row for each person, or is None. Whatever else a request may say, such
    as its time, its position or its words, is one more such field, and then reaches every stage.
    """

    histories: Histories
    users: Rows  # [B]: rows of the version's users, or -1. Only a ranker's id embeddings read them.
    photo: Floats | None = None  # [B, width]: the features of a photo that the candidates are seen in

    @classmethod
    def of_users(cls, everyone: Histories, users: Rows, photo: Floats | None = None) -> Self:
        """Asks for these users, with their histories. One who has none is a stranger."""
        return cls(everyone.take(users), np.where(everyone.lengths[users] > 0, users, -1), photo)

    @classmethod
    def of_profiles(cls, profiles: Sequence["UserProfile"], photo: Floats | None = None) -> Self:
        users, each = (
            np.array([profile.row for profile in profiles]),
            [profile.history for profile in profiles],
        )
        if len(each) == 1:
            return cls(each[0], users, photo)
        columns = zip(*((one.restaurant, one.centred_rating, one.day) for one in each), strict=True)
        offsets = starts_of([len(one.restaurant) for one in each])
        return cls(Histories(offsets, *map(np.concatenate, columns)), users, photo)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Rows) -> Self:
        own: dict[str, Any] = {
            name: each.take(rows, 0) for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, histories=self.histories.take(rows), **own)

    def chunks(self, size: int) -> Iterator[tuple[Rows, Self]]:
        """Yields runs of `size` people, each with its rows."""
        for start in range(0, len(self), size):
            yield (rows := np.arange(start, min(start + size, len(self)))), self.take(rows)


@dataclass(frozen=True)
class UserProfile:
    """One person, as a request finds them."""

    row: int  # among the version's users, or -1
    history: Histories
    ratings: Floats  # the history's, on the data's own scale
    events: EventLog | None = None  # all of theirs, or None if the history says all that they do

    @property
    def is_known(self) -> bool:
        return len(self.ratings) > 0 or bool(self.events and len(self.events.kind))


def as_given(rating: float) -> float | None:
    """Returns a rating without the digits that single precision has added, or None for a visit."""
    return None if np.isnan(rating) else float(f"{rating:.7g}")
