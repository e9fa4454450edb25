"""Defines the requests about the live store: feedback, users' records and edits of restaurants."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from megusta_common.errors import InvalidRequest
from megusta_recommender.data import hours
from megusta_recommender.data.dataset import Restaurant, is_visit
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.data.values import category_names, clean_text, price_level, timezone_named
from megusta_recommender.schemas.requests import (
    MOST_IDS,
    Categories,
    Id,
    Latitude,
    Longitude,
    Photo,
    Price,
    Request,
    Text,
    VersionName,
    Visit,
    check_field,
)

MOST_PHOTOS = 100

LongText = Annotated[str, Meta(max_length=20_000)]
_IGNORED = Meta(description="Passed over, so that what was read can be put back.")
Ignored = Annotated[str | None, _IGNORED]


def _timezone(text: str) -> str:
    if not (name := timezone_named(text)):
        raise ValueError(f"{text!r} is not an IANA name like Europe/Madrid")
    return name


class Event(Visit, frozen=True, kw_only=True):
    """Something that a user did at a restaurant. Only a review, visit, order or booking may be rated."""

    user_id: Id
    event_id: Annotated[Id | None, Meta(description="A user's events with one id count once.")] = None
    status: Annotated[
        Literal["completed", "cancelled", "refunded"] | None,
        Meta(description="An event is taken back when it is sent again as cancelled or refunded."),
    ] = None
    request_id: Annotated[Id | None, Meta(description="Of the list that led to it.")] = None
    value: Annotated[
        Annotated[float, Meta(ge=-1e15, le=1e15)] | None, Meta(description="An order's total.")
    ] = None
    text: Annotated[LongText | None, Meta(description="A review's words.")] = None
    photo: Annotated[Photo | None, Meta(description="The review's photo, in base64.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cancellation and not self.event_id:
            raise ValueError(f"An event that is {self.status} needs its `event_id`")
        if self.photo and not is_visit(self.kind):
            raise ValueError(f"An event of type {self.type!r} cannot have a `photo`")

    @property
    def cancellation(self) -> str | None:
        """The status, if it takes the event back."""
        return None if self.status == "completed" else self.status


class FeedbackRequest(Request, frozen=True):
    """Either every event is stored or none is."""

    events: Annotated[
        list[Event], Meta(max_length=MOST_IDS, description=f"At most {MOST_PHOTOS} may have a photo.")
    ]

    def __post_init__(self) -> None:
        if sum(event.photo is not None for event in self.events) > MOST_PHOTOS:
            raise ValueError(f"At most {MOST_PHOTOS} of `events` may have a photo")


class UserRequest(Request, frozen=True, kw_only=True):
    """A page of a user's events."""

    limit: Annotated[int, Meta(ge=0, le=MOST_IDS, description="How many events to return.")] = MOST_IDS
    offset: Annotated[int, Meta(ge=0, le=2**31, description="How many of the newest to pass over.")] = 0
    version: VersionName = None


class PreferencesRequest(Request, frozen=True, kw_only=True):
    """What a user says of their tastes. It replaces what they said before, so `{}` clears that."""

    categories: Annotated[Categories | None, Meta(description="Liked. They fade as events arrive.")] = None
    exclude_categories: Annotated[Categories | None, Meta(description="In no list of theirs.")] = None
    attributes: Annotated[Categories | None, Meta(description="Their lists hold only what has all.")] = None
    user_id: Ignored = None
    version: Ignored = None
    stale: Annotated[bool, _IGNORED] = False

    def preferences(self, events_before: float) -> Preferences:
        names = self.categories, self.exclude_categories, self.attributes
        liked, excluded, needed = (category_names(each or []) for each in names)
        return Preferences(liked, excluded, needed, events_before)


class MergeRequest(Request, frozen=True):
    anonymous_id: Annotated[Id, Meta(description="All that is held under this id goes to the account.")]


class RestaurantFields(Request, frozen=True, kw_only=True):
    """The columns of restaurants.csv."""

    restaurant_id: Annotated[Id | None, Meta(description="If given, the same as in the path.")] = None
    name: Text | UnsetType | None = UNSET
    latitude: Latitude | UnsetType | None = UNSET
    longitude: Longitude | UnsetType | None = UNSET
    categories: Annotated[
        Categories | UnsetType | None, Meta(description="A list, or one text with commas.")
    ] = UNSET
    city: Text | UnsetType | None = UNSET
    price: Annotated[Price | UnsetType | None, Meta(description="1 is cheap.")] = UNSET
    hours: Annotated[
        Text | UnsetType | None,
        Meta(description="In OpenStreetMap's syntax.", examples=["Mo-Fr 12:00-15:00,19:00-01:00; Su off"]),
    ] = UNSET
    timezone: Annotated[
        Text | UnsetType | None,
        Meta(
            description="An IANA name. Without one, it follows from the position.", examples=["Europe/Madrid"]
        ),
    ] = UNSET
    closed: Annotated[bool | UnsetType | None, Meta(description="A closed restaurant is in no list.")] = UNSET
    address: Text | UnsetType | None = UNSET
    description: LongText | UnsetType | None = UNSET
    delivery_radius_km: Annotated[
        Annotated[float, Meta(gt=0, le=20_100)] | UnsetType | None,
        Meta(description="It is in no list for a position farther away."),
    ] = UNSET
    attributes: Annotated[
        Categories | UnsetType | None, Meta(description="What it offers.", examples=[["vegan", "terrace"]])
    ] = UNSET
    version: Ignored = None
    photo_id: Ignored = None
    stale: Annotated[bool, _IGNORED] = False

    def __post_init__(self) -> None:
        check_field("hours", self.hours or None, hours.weekly_spans)
        check_field("timezone", self.timezone or None, _timezone)
        if isinstance(self.latitude, float | int) != isinstance(self.longitude, float | int):
            raise ValueError("Give both `latitude` and `longitude`, or neither")

    def changes(self, restaurant_id: str) -> dict[str, Any]:
        """Returns the fields that were sent, as a `Restaurant` holds them."""
        if self.restaurant_id and normalised_id(self.restaurant_id) != restaurant_id:
            raise InvalidRequest(f"Expected {restaurant_id!r}, as in the path - at `$.restaurant_id`")
        values = {
            "name": self.name or None,
            "latitude": self.latitude,
            "longitude": self.longitude,
            "categories": category_names(self.categories or []),
            "city": clean_text(self.city or ""),
            "price": price_level(self.price) if self.price else None,
            "hours": self.hours or None,
            "timezone": _timezone(self.timezone) if self.timezone else None,
            "closed": bool(self.closed),
            "address": clean_text(self.address or ""),
            "description": clean_text(self.description or ""),
            "delivery_radius_km": self.delivery_radius_km,
            "attributes": category_names(self.attributes or []),
        }
        return {name: value for name, value in values.items() if getattr(self, name) is not UNSET}


class RestaurantRequest(RestaurantFields, frozen=True):
    """The columns of restaurants.csv. They replace all that was known of the restaurant but its photos."""

    def restaurant(self, restaurant_id: str) -> Restaurant:
        restaurant_id = normalised_id(restaurant_id)
        return Restaurant(restaurant_id, **self.changes(restaurant_id))


class RestaurantPatch(RestaurantFields, frozen=True):
    """The fields to change. One that is null is cleared, and the others stay as they are."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.latitude is UNSET) != (self.longitude is UNSET):
            raise ValueError("Give both `latitude` and `longitude`, or neither")
