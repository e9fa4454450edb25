"""Defines the requests, with every limit. These schemas check HTTP and Python calls alike."""

from collections.abc import Callable
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from megusta_common.errors import InvalidRequest, MegustaError
from megusta_recommender.data.dataset import KINDS, REVIEW, SECONDS_A_DAY, VISIT, is_visit
from megusta_recommender.data.ids import PADDING

MOST_IDS = 10_000
MOST_ITEMS = 1_000
LARGEST_GROUP = 50
FEW = 150  # restaurants, in a light request
SHALLOW_CURSOR = 300  # characters, which hold about 40 restaurants that were shown
LARGEST_PHOTO = 30_000_000  # bytes
DAYS_OF_GRACE = 1  # by which an event may be dated ahead, which covers every time zone

_NOT_BLANK = "[^" + "".join(f"\\u{ord(character):04x}" for character in PADDING) + "]"

Id = Annotated[str, Meta(min_length=1, max_length=1000, pattern=_NOT_BLANK)]
Name = Annotated[str, Meta(min_length=1, max_length=100, pattern=_NOT_BLANK)]  # of a rule or a test
Ids = Annotated[list[Id], Meta(max_length=MOST_IDS)]
Text = Annotated[str, Meta(max_length=1000)]
Categories = Annotated[list[Text], Meta(max_length=100)] | Text
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Price = Annotated[int, Meta(ge=1, le=4)] | Literal["$", "$$", "$$$", "$$$$"]
Photo = Annotated[bytes, Meta(min_length=1, max_length=LARGEST_PHOTO)]
Scope = Literal["new", "any", "visited"]  # which restaurants a list may hold, by whether the user has been
Rating = Annotated[
    float | None, Meta(description="On the scale of the training data. Leave it out for a visit.")
]
Kind = Annotated[
    str | None,
    Meta(
        description="Left out, it is a review if it is rated, and else a visit.",
        extra_json_schema={"enum": [*KINDS, None]},
    ),
]
Date = Annotated[
    Text | None,
    Meta(description="An ISO 8601 date or time, in UTC unless it says otherwise.", examples=["2026-05-01"]),
]
UserId = Annotated[Id | None, Meta(description="Whom to answer for. An unknown user is no error.")]
VersionName = Annotated[
    Id | None, Meta(description="A staged version to answer in place of the current one.")
]


class Request(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    @classmethod
    def from_json(cls, body: bytes) -> Self:
        try:
            return msgspec.json.decode(body, type=cls)
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(cause_of(error)) from None

    @classmethod
    def of(cls, request: Self | None, fields: dict[str, Any]) -> Self:
        """Returns `request` if it is parsed already, or else checks `fields` as their JSON would be."""
        if request is not None:
            if fields or not isinstance(request, cls):
                raise InvalidRequest("Name every field, as in `user_id='ana'`.")
            return request
        try:
            return cls.from_json(msgspec.json.encode(fields, enc_hook=_to_builtin))
        except (TypeError, ValueError) as error:
            raise InvalidRequest(str(error)) from None


def check_arguments(schema: Any, **arguments: object) -> None:
    """Checks what a call takes outside a JSON body: over HTTP, the path, the query and an image."""
    for name, value in arguments.items():
        try:
            msgspec.convert(value, schema, builtin_types=[bytes])
        except ValueError as error:
            raise InvalidRequest(f"{cause_of(error)} - at `{name}`") from None


def cause_of(error: Exception) -> str:
    """Returns the message of a failed validation, in words where msgspec would quote a pattern."""
    return str(error).replace(f"`str` matching regex {_NOT_BLANK!r}", "an id that is not blank")


def _to_builtin(value: Any) -> Any:
    """Converts NumPy's and pandas' values to Python's."""
    if isinstance(value, datetime):
        return value.isoformat() if value == value else None  # pandas' NaT is unequal to itself
    if not hasattr(value, "tolist"):
        raise TypeError(f"A request cannot hold a {type(value).__name__}.")
    return value.tolist()


def check_field(field: str, text: str | None, read: Callable[[str], object]) -> None:
    try:
        if text is not None:
            read(text)
    except (MegustaError, ValueError, OverflowError) as error:
        raise ValueError(f"Invalid `{field}`: {error}") from None


def past_moment(text: str) -> datetime:
    """Parses an event's date into UTC, and refuses one in the future."""
    moment = datetime.fromisoformat(text)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    # One review from the far future would skew every trend.
    if not datetime(1900, 1, 1, tzinfo=UTC) <= moment <= datetime.now(UTC) + timedelta(DAYS_OF_GRACE):
        raise ValueError(f"{text} is in the future, or before 1900")
    return moment


def is_date_alone(text: str) -> bool:
    return len(text) <= len("2026-05-01")


def opening_moment(text: str) -> datetime:
    """Parses `open_at`. Without an offset, the moment is on each restaurant's own clock."""
    if is_date_alone(text):
        raise ValueError("give a date and a time, like 2026-05-01T20:30")
    return query_moment(text)


def query_moment(text: str) -> datetime:
    """Parses `at`, which may be a date alone."""
    moment = datetime.fromisoformat(text)
    if not MINYEAR < moment.year < MAXYEAR:  # another time zone could take it off the calendar
        raise ValueError(f"the year {moment.year} is out of range")
    return moment


def day_of(text: str) -> float:
    """Parses a date or a time into days since 1970. Without an offset, it is in UTC."""
    moment = query_moment(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / SECONDS_A_DAY


class Point(Request, frozen=True):
    """A point on the map."""

    latitude: Latitude
    longitude: Longitude


class Near(Point, frozen=True):
    """A circle on the map. Its centre is the `position`, unless one is given."""

    radius_km: Annotated[float, Meta(gt=0, le=20_100)]


At = Annotated[
    Text | None,
    Meta(
        description="When the user would go, in ISO 8601 with the local offset. By default it is now.",
        examples=["2026-05-01T20:30+02:00"],
    ),
]
Position = Annotated[
    Point | None,
    Meta(description="Where the user is. Nearness then counts in `relevance`, and items have `distance_km`."),
]


class ListRequest(Request, frozen=True, kw_only=True):
    """A list of restaurants that match every filter given.

    A restaurant that lacks a fact does not match on it.
    """

    user_id: UserId = None
    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="How many restaurants to return.")] = 10
    among: Annotated[Ids | None, Meta(description="Only these restaurants. Unknown ids are passed over.")] = (
        None
    )
    exclude: Annotated[Ids | None, Meta(description="Not these restaurants.")] = None
    city: Annotated[Text | None, Meta(description="In this city, whatever its case and accents.")] = None
    near: Near | None = None
    categories: Annotated[Categories | None, Meta(description="With at least one of these categories.")] = (
        None
    )
    exclude_categories: Annotated[Categories | None, Meta(description="With none of these.")] = None
    attributes: Annotated[Categories | None, Meta(description="With all of these, such as vegan.")] = None
    price: Annotated[
        Price | Annotated[list[Price], Meta(max_length=4)] | None,
        Meta(description="At this price level, or at one of these. 1 is cheap."),
    ] = None
    open_at: Annotated[
        Text | None,
        Meta(
            description="Open at this ISO 8601 date and time. Without an offset, it is on the "
            "restaurant's own clock. With one, the restaurant needs a `timezone` or a position.",
            examples=["2026-05-01T20:30"],
        ),
    ] = None
    at: At = None
    position: Position = None
    version: VersionName = None
    cursor: Annotated[
        Annotated[str, Meta(max_length=10_000)] | None,
        Meta(description="The `next` of the page before. Send the other fields as they were."),
    ] = None
    preview: Annotated[bool, Meta(description="Log nothing, and join no A/B test.")] = False

    def __post_init__(self) -> None:
        check_field("open_at", self.open_at, opening_moment)
        check_field("at", self.at, query_moment)

    @property
    def point(self) -> Point | None:
        return self.position or self.near

    @property
    def day(self) -> float:
        """`at`, which must be given, in days since 1970."""
        return day_of(self.at or "")


class SimilarRequest(ListRequest, frozen=True, kw_only=True):
    """The restaurants most like one, among those that match every filter given."""

    all_branches: Annotated[
        bool, Meta(description="Go by similarity alone. Without it, a chain's second branch comes last.")
    ] = False


class Visit(Request, frozen=True):
    """One event of a history."""

    restaurant_id: Id
    rating: Rating = None
    type: Kind = None
    date: Date = None

    def __post_init__(self) -> None:
        check_field("date", self.date, past_moment)
        if self.type is not None and self.type not in KINDS:
            raise ValueError(f"Invalid `type`: {self.type[:60]!r} is not one of {', '.join(KINDS)}")
        if self.rating is not None and not is_visit(self.kind):
            raise ValueError(f"An event of type {self.type!r} cannot have a `rating`")

    @property
    def kind(self) -> int:
        """The index into `KINDS`."""
        return KINDS.index(self.type) if self.type else VISIT if self.rating is None else REVIEW


class RecommendationsRequest(ListRequest, frozen=True, kw_only=True):
    """Give one of `user_id`, `history` and `user_ids`, or none for a stranger's list."""

    history: Annotated[
        Annotated[list[Visit], Meta(max_length=MOST_IDS)] | None,
        Meta(description="The events of someone who has no id, oldest first. Nothing is stored."),
    ] = None
    user_ids: Annotated[
        Annotated[list[Id], Meta(min_length=1, max_length=LARGEST_GROUP)] | None,
        Meta(description="A group. The list is ordered so that its least happy member is happiest."),
    ] = None
    include_visited: Annotated[bool, Meta(description="Also list restaurants that the user has been to.")] = (
        False
    )
    only_visited: Annotated[bool, Meta(description="List only those, to order again.")] = False
    diversity: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(
            description="From 0, by relevance alone, to 1, as varied as can be. "
            "It changes which restaurants come back. Left out: by relevance, "
            "but not opening with five branches of one chain."
        ),
    ] = None
    explain: Annotated[bool, Meta(description="Give each item its `reasons` and `effects`.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.user_id is not None) + (self.history is not None) + (self.user_ids is not None) > 1:
            raise ValueError("Give only one of `user_id`, `history` and `user_ids`")

    @property
    def scope(self) -> Scope:
        return "visited" if self.only_visited else "any" if self.include_visited else "new"

    @property
    def is_light(self) -> bool:
        """Whether it may join a micro-batch: it is small, for one user and from the current version."""
        is_deep = len(self.cursor or "") > SHALLOW_CURSOR
        costly = self.user_ids or self.explain or self.diversity or self.version or is_deep
        return not costly and max(self.limit, len(self.among or ()), len(self.history or ())) <= FEW


class ScoresRequest(Request, frozen=True, kw_only=True):
    """How one user would take to each of some restaurants."""

    user_id: UserId = None
    restaurant_ids: Ids
    photo: Annotated[Photo | None, Meta(description="A photo from the visit, in base64.")] = None
    at: At = None
    position: Position = None
    version: VersionName = None

    def __post_init__(self) -> None:
        check_field("at", self.at, query_moment)

    @property
    def point(self) -> Point | None:
        return self.position

    @property
    def is_light(self) -> bool:
        """Whether it may join a micro-batch: it is small, has no photo and is for the current version."""
        return not (self.photo or self.version) and len(self.restaurant_ids) <= FEW


class AudienceRequest(Request, frozen=True, kw_only=True):
    """A restaurant's likely new customers."""

    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS, description="How many users to return.")] = 100
    version: VersionName = None
