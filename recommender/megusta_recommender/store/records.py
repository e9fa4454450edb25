"""Defines the records that the store takes and returns."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.precedence import LiveReview


class Tombstone(NamedTuple):
    """Records the deletion of a user, a review, a restaurant or a photo. An empty field matches any.

    It hides what DATA and older versions hold. The store's own rows are simply deleted, so one that is there
    came after any tombstone, and counts.
    """

    user_key: str = ""
    restaurant_id: str = ""
    photo_id: str = ""

    @property
    def deletes_restaurant(self) -> bool:
        return not self.user_key and not self.photo_id

    @property
    def is_erasure(self) -> bool:
        return not self.restaurant_id


def covering_tombstones(user_key: str, restaurant_id: str, photo_id: str = "") -> set[Tombstone]:
    """Returns every tombstone that would delete this review or photo."""
    by_user = {Tombstone(user_key), Tombstone(user_key, restaurant_id)} if user_key else set()
    return by_user | {Tombstone("", restaurant_id), Tombstone("", restaurant_id, photo_id)}


class LivePhoto(NamedTuple):
    """Records an uploaded photo, whose file is named by its digest."""

    restaurant_id: str
    photo_id: str
    digest: str
    user_key: str  # "" for a photo of the restaurant itself


class LiveEvent(NamedTuple):
    """Holds one event as it was sent."""

    user_id: str
    review: LiveReview
    event_id: str | None = None
    status: str | None = None  # only one that takes it back
    request_id: str | None = None
    value: float | None = None


class RestaurantEdits(msgspec.Struct, frozen=True):
    """Holds the fields of one restaurant that were put or patched."""

    values: Restaurant
    changes: dict[str, int]  # each edited field, with the change that last set it
    is_put: bool  # if so, the restaurant exists even where DATA does not have it

    @property
    def restaurant_id(self) -> str:
        return self.values.restaurant_id

    def apply(self, restaurant: Restaurant, fields: Iterable[str]) -> Restaurant:
        """Returns the restaurant with the edited values of `fields`."""
        return msgspec.structs.replace(restaurant, **{name: getattr(self.values, name) for name in fields})

    def apply_to_trained(self, restaurant: Restaurant | None, change: int) -> Restaurant:
        """Edits a version's restaurant, whose training has already settled the edits up to `change`."""
        if restaurant is None:
            return self.values
        return self.apply(restaurant, (name for name, edited in self.changes.items() if edited > change))


class StoreStatus(NamedTuple):
    """Tells a worker, before an answer, how far the store has come."""

    change: int  # the last one
    catalogue_change: int  # the last that was more than feedback
    last_event: int  # its number
    preference_change: int  # the last that set a user's preferences, or 0
    stale: bool  # there may be later changes, out of reach


class CatalogueChanges(NamedTuple):
    """Holds the deletions, restaurant edits and uploads that came after some change."""

    change: int  # the last one that these include
    tombstones: set[Tombstone]
    restaurants: list[RestaurantEdits]
    photos: list[LivePhoto]
