"""What the store holds, and the rules by which it is laid over DATA or a version."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from megusta_recommender.data.dataset import RatingScale, Restaurant


def end_of_day(day: float) -> float:
    """Returns the last moment of the day that begins at `day`."""
    return math.nextafter(day + 1, -math.inf)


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
    until: float  # the latest moment that it can be from: its time, the end of its date, or its arrival

    @property
    def opinion(self) -> Opinion:
        return Opinion(*(math.nan if figure is None else figure for figure in (self.rating, self.day)))

    def replaces(self, old: Opinion) -> bool:
        """A rating beats a bare visit. Otherwise this review wins unless the old one is surely later."""
        if (self.rating is None) != math.isnan(old.rating):
            return self.rating is not None
        return not self.until < old.day

    def after(self, stored: "LiveReview") -> "LiveReview":
        """Returns what the store keeps, when this review arrives for a user and restaurant that have one."""
        if (self.rating is None) != (stored.rating is None):
            return self if stored.rating is None else stored
        if self.day is not None and not self.replaces(stored.opinion):
            return stored
        kept = stored if (self.rating, self.day) == (stored.rating, stored.day) else self
        # It must beat whatever the stored one beat, in DATA and in the versions that learned that one.
        return kept._replace(until=max(self.until, stored.until))

    def over(self, old: Opinion | None, scale: RatingScale, dated: bool) -> Opinion:
        """What counts, given what DATA or a version holds on this user and restaurant, and if it
        has dates.
        """
        if self.rating is not None and not scale.low <= self.rating <= scale.high:
            # It was given on another version's scale, and so tells only of a visit.
            return self._replace(rating=None).over(old, scale, dated)
        if old and not self.replaces(old):
            return old
        day = self.arrived if self.day is None else self.day
        if old and self.day is None and day < old.day <= self.until:  # it was sent again since
            day = old.day
        return Opinion(self.opinion.rating, day if dated else math.nan)


class UserChanges(NamedTuple):
    reviews: list[LiveReview]
    voided: set[str]  # restaurants whose reviews were deleted; with "" if the user was erased

    def without(self, voided: set[str]) -> "UserChanges":
        """After deletions that came later than all of these."""
        kept = [review for review in self.reviews if voided.isdisjoint(("", review.restaurant_id))]
        return UserChanges(kept, self.voided | voided)


class RestaurantEdits(msgspec.Struct, frozen=True):
    """The fields of one restaurant that were put or patched."""

    values: Restaurant
    changes: dict[str, int]  # each edited field, with the change that last set it
    is_put: bool  # if so, the restaurant exists even where DATA does not have it

    @property
    def restaurant_id(self) -> str:
        return self.values.restaurant_id

    def over(self, restaurant: Restaurant, fields: Iterable[str]) -> Restaurant:
        return msgspec.structs.replace(restaurant, **{name: getattr(self.values, name) for name in fields})

    def over_trained(self, restaurant: Restaurant | None, change: int) -> Restaurant:
        """Lays them over a version's restaurant. Its training has settled those up to `change`."""
        if restaurant is None:
            return self.values
        return self.over(restaurant, (name for name, edited in self.changes.items() if edited > change))


class Standing(NamedTuple):
    catalogue: int  # the last change that was more than a review
    stale: bool  # there may be later changes, out of reach


class CatalogueChanges(NamedTuple):
    change: int  # the last one that these take in
    tombstones: set[Tombstone]
    restaurants: list[RestaurantEdits]
    photos: list[LivePhoto]
