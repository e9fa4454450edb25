"""Defines the replies. Over HTTP, a field with a default is left out while it has that default."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta

from megusta_recommender.data.dataset import KINDS, Restaurant

VersionName = Annotated[str, Meta(description="The model version that answered.")]
Stale = Annotated[
    bool,
    Meta(description="The live store is out of reach, so the latest changes may be missing. No deletion is."),
]


class Stamp(TypedDict):
    """The version that a reply comes from, and whether it may lack the latest changes."""

    version: str
    stale: bool


class Reply(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    version: VersionName
    stale: Stale = False


LogOdds = Annotated[float, Meta(description="What it adds to the log-odds of `relevance`.")]
ReviewedId = Annotated[str | None, Meta(description="The restaurant that the user's review is of.")]


class Reason(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """A fact about this user and restaurant that speaks for it, in words to show to the user."""

    kind: Literal["review", "signal"]
    text: str
    effect: LogOdds
    restaurant_id: ReviewedId = None
    rating: float | None = None


class Effect(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """How far one of the user's reviews or one of the model's signals moved an item, either way."""

    kind: Literal["review", "signal"]
    effect: LogOdds
    signal: str | None = None
    restaurant_id: ReviewedId = None
    rating: float | None = None


class Match(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """A part of a restaurant that a search's words matched. It never names a review's author."""

    field: Literal["name", "category", "description", "review", "photo"]
    text: Annotated[str | None, Meta(description="The name, the category or the sentence.")] = None
    words: Annotated[list[str], Meta(description="Those that matched. With none, its meaning did.")] = []


class RestaurantFacts(Restaurant, frozen=True, kw_only=True, repr_omit_defaults=True):
    """What is known of a restaurant."""

    photo_id: Annotated[
        str | None, Meta(description="Its photo most likely to appeal to this user; in a search, the match.")
    ] = None


Distance = Annotated[float | None, Meta(description="From the request's `position`, in a straight line.")]


class Score(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """An unknown restaurant has three nulls. `score` and `like` are also null if the data had no ratings."""

    restaurant_id: str
    score: Annotated[float | None, Meta(description="The calibrated probability of a like, given a visit.")]
    like: Annotated[bool | None, Meta(description="Whether `score` reaches the version's threshold.")]
    relevance: Annotated[
        float | None, Meta(description="Would go and like it, less the risk of a dislike. Sort by it.")
    ]
    distance_km: Distance = None


class Item(RestaurantFacts, frozen=True, kw_only=True):
    """A restaurant in a list. The figures are those of `Score`; for a group, its least happy member's."""

    score: float | None
    like: bool | None
    relevance: float
    distance_km: Distance = None
    promoted: Annotated[bool, Meta(description="A rule has pinned or boosted it.")] = False
    explored: Annotated[bool, Meta(description="It is here because it is new or little known.")] = False
    similarity: Annotated[float | None, Meta(description="To the photo or restaurant asked about.")] = None
    matches: Annotated[list[Match] | None, Meta(description="In a search by words, best first.")] = None
    reasons: Annotated[list[Reason] | None, Meta(description="For the user, the strongest first.")] = None
    effects: Annotated[list[Effect] | None, Meta(description="For debugging, most favourable first.")] = None


Personalized = Annotated[bool, Meta(description="False when nothing is known of the user.")]


class Scores(Reply, kw_only=True):
    personalized: Personalized
    items: Annotated[list[Score], Meta(description="In the order asked.")]


class Items(Reply, kw_only=True):
    """A list, or a page of one."""

    personalized: Personalized
    request_id: Annotated[str, Meta(description="Send it with the events that this list leads to.")]
    next: Annotated[str | None, Meta(description="The `cursor` of the next page, or null on the last.")]
    items: Annotated[list[Item], Meta(description="Best first.")]

    def __eq__(self, other: object) -> bool:
        """Compares the answers, without `request_id` and `next`, which differ from call to call."""
        same = ("version", "stale", "personalized", "items")
        return isinstance(other, Items) and all(getattr(self, name) == getattr(other, name) for name in same)


class Prospect(msgspec.Struct):
    user_id: str
    affinity: Annotated[float, Meta(description="`relevance` times one more than the restaurants visited.")]
    score: Annotated[float | None, Meta(description="As in `Score`, and so is `relevance`.")]
    relevance: float


class Audience(Reply, kw_only=True):
    users: Annotated[list[Prospect], Meta(description="Who have not been there, by `affinity`.")]


class Embedding(Reply, kw_only=True):
    vector: list[float]


class RestaurantEmbedding(Reply, kw_only=True):
    restaurant_id: str
    region: Annotated[int | None, Meta(description="Only vectors of one version and region can be compared.")]
    vector: Annotated[list[float] | None, Meta(description="Of length 1, or null if training learned none.")]


class RestaurantReply(RestaurantFacts, frozen=True, kw_only=True):
    version: VersionName
    stale: Stale = False


class Photo(msgspec.Struct):
    restaurant_id: str
    photo_id: str


class Photos(Reply, kw_only=True):
    personalized: Personalized
    items: Annotated[list[Photo], Meta(description="The most appealing first.")]


class PhotoAdded(Reply, kw_only=True):
    restaurant_id: str
    photo_id: str


class Accepted(Reply, kw_only=True):
    accepted: Annotated[int, Meta(description="How many events are now durable.")]
    unknown_restaurants: Annotated[
        list[str], Meta(description="Their events are kept too, and count once they are put or trained on.")
    ] = []


class Deleted(Reply, kw_only=True):
    """The deletion is durable, and holds in every version and every later training."""


class Review(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    restaurant_id: str
    name: str | None
    rating: float | None
    date: datetime | None
    text: Annotated[str | None, Meta(description="If it was sent as feedback with one.")] = None


class EventRecord(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """An event that is held. Only one that was sent as feedback has the fields after `date`."""

    restaurant_id: str
    type: Annotated[str, Meta(extra_json_schema={"enum": list(KINDS)})]
    rating: float | None
    date: Annotated[datetime | None, Meta(description="On the local clock, where that is known.")]
    text: str | None = None
    event_id: str | None = None
    status: Literal["cancelled", "refunded"] | None = None
    request_id: str | None = None
    value: float | None = None


class StatedPreferences(msgspec.Struct, kw_only=True):
    categories: tuple[str, ...]
    exclude_categories: tuple[str, ...]
    attributes: tuple[str, ...]


class PreferencesReply(StatedPreferences, kw_only=True, omit_defaults=True):
    user_id: str
    version: VersionName
    stale: Stale = False


class Merged(Reply, kw_only=True):
    user_id: str
    merged_events: Annotated[int, Meta(description="How many the anonymous id had.")]


class User(Reply, kw_only=True):
    """All that is held on a user, apart from the log of their lists."""

    user_id: str
    reviews: Annotated[list[Review], Meta(description="Oldest first.")]
    events: Annotated[list[EventRecord], Meta(description="Newest first: `limit` of them, after `offset`.")]
    event_count: Annotated[int, Meta(description="How many are held in all.")]
    photos: list[Photo]
    preferences: StatedPreferences | None = None


class Users(Reply, kw_only=True):
    user_ids: list[str]


class VersionSummary(msgspec.Struct):
    name: str
    state: Literal[
        "current", "rollback target", "staged", "retired", "damaged", "older format", "newer format"
    ]
    created: datetime | None
    has_report: bool
    facts: Annotated[dict[str, Any], Meta(description="What training recorded.")]


class Versions(Reply, kw_only=True):
    items: Annotated[list[VersionSummary], Meta(description="Newest first.")]


class Overview(Reply, kw_only=True):
    """What a client needs in order to offer ratings, filters and photo search."""

    lowest_rating: float
    highest_rating: float
    like_from: float
    searches_photos: bool
    cities: Annotated[list[str], Meta(description="The commonest at training, commonest first.")]
    categories: Annotated[list[str], Meta(description="The commonest at training, commonest first.")]
    attributes: Annotated[list[str], Meta(description="Likewise.")]
