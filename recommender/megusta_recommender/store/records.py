"""What the store holds, and the rules by which it is laid over DATA or a version."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.precedence import LiveReview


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


class LiveEvent(NamedTuple):
    """One event of the log, with its user's id."""

    user_id: str
    review: LiveReview
    utc_offset: int | None = None  # in seconds
    is_resend: bool = False  # the store decides this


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
