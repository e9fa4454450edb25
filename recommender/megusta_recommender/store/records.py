"""What the store holds, and the rules by which it is laid over DATA or a version."""

import math
import time
from hashlib import blake2b
from typing import NamedTuple

from megusta_recommender.data.dataset import RatingScale, Restaurant
from megusta_recommender.data.ids import normalised_id

SECONDS_A_DAY = 86_400


def today() -> float:
    """Days since 1970 in UTC, with their fraction."""
    return time.time() / SECONDS_A_DAY


def user_key(user_id: str) -> str:
    """Stands for a user wherever the id itself must not outlive an erasure."""
    return blake2b(normalised_id(user_id).encode(), digest_size=16).hexdigest()


class Tombstone(NamedTuple):
    """Voids what DATA and older versions hold on a user, a review, a restaurant or a photo. "" is any.

    The store's own rows are simply deleted, so one that is there came after any tombstone, and counts.
    """

    user_key: str = ""
    restaurant_id: str = ""
    photo_id: str = ""

    @property
    def is_of_restaurant(self) -> bool:
        return not self.user_key and not self.photo_id

    @property
    def is_erasure(self) -> bool:
        return not self.restaurant_id


def tombstones_over(user_key: str, restaurant_id: str, photo_id: str = "") -> set[Tombstone]:
    """Any of these voids the review or photo that is named."""
    over = {Tombstone(user_key), Tombstone(user_key, restaurant_id)} if user_key else set()
    return over | {Tombstone("", restaurant_id), Tombstone("", restaurant_id, photo_id)}


class LivePhoto(NamedTuple):
    restaurant_id: str
    photo_id: str
    digest: str
    user_key: str  # "" for a photo of the restaurant itself


class Opinion(NamedTuple):
    """A review as `Reviews` holds it: NaN for no rating, and for no date."""

    rating: float
    day: float


class LiveReview(NamedTuple):
    restaurant_id: str
    rating: float | None
    day: float | None  # as sent
    arrived: float  # the day when it was stored
    beats_data: bool  # it is, or it replaced, an undated rating

    @property
    def opinion(self) -> Opinion:
        return Opinion(*(math.nan if figure is None else figure for figure in (self.rating, self.day)))

    def replaces(self, old: Opinion) -> bool:
        """A rating beats a bare visit. Else the later date wins, and this review unless both are dated."""
        new = self.opinion
        if math.isnan(new.rating) != math.isnan(old.rating):
            return math.isnan(old.rating)
        return not new.day < old.day

    def over(self, old: Opinion | None, scale: RatingScale, dated: bool) -> Opinion:
        """What counts, given what DATA or a version holds on this user and place, and if it has dates."""
        if self.rating is not None and not scale.low <= self.rating <= scale.high:
            # It was given on another version's scale, and so tells only of a visit.
            return self._replace(rating=None, beats_data=False).over(old, scale, dated)
        if old and not self.beats_data and not self.replaces(old):
            return old
        day = self.arrived if self.day is None else self.day
        return Opinion(self.opinion.rating, day if dated else math.nan)


class UserChanges(NamedTuple):
    reviews: list[LiveReview]
    voided: set[str]  # restaurants whose reviews were deleted; with "" if the user was erased

    def without(self, voided: set[str]) -> "UserChanges":
        """After deletions that came later than all of these."""
        kept = [review for review in self.reviews if voided.isdisjoint(("", review.restaurant_id))]
        return UserChanges(kept, self.voided | voided)


class Standing(NamedTuple):
    catalogue: int  # the last change that was more than a review
    stale: bool  # there may be later changes, out of reach


class CatalogueChanges(NamedTuple):
    change: int  # the last one that these take in
    tombstones: set[Tombstone]
    restaurants: list[Restaurant]
    photos: list[LivePhoto]
