"""Defines what an operator controls, with its requests and replies: rules, settings and A/B tests."""

import math
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from megusta_recommender.schemas.replies import Reply, Stale
from megusta_recommender.schemas.requests import (
    MOST_IDS,
    MOST_ITEMS,
    Id,
    Request,
    Text,
    check_field,
    day_of,
    is_date_alone,
)

MOST_RULES, MOST_PINNED, MOST_TESTS = 200, 50, 200


class Rule(Request, frozen=True, kw_only=True, omit_defaults=True):
    """Pins, boosts or blocks some restaurants in everyone's lists."""

    action: Literal["pin", "boost", "block"]
    restaurant_ids: Annotated[
        list[Id], Meta(min_length=1, max_length=MOST_IDS, description=f"A pin takes at most {MOST_PINNED}.")
    ]
    position: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_ITEMS)] | None,
        Meta(description="For a pin: where the first goes, from 1. The others follow it."),
    ] = None
    factor: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e6)] | None,
        Meta(description="For a boost: they are ordered as if `relevance` were this many times as large."),
    ] = None
    from_: Annotated[
        Text | None, Meta(description="An ISO 8601 date or time, in UTC unless it has an offset.")
    ] = msgspec.field(default=None, name="from")
    until: Annotated[Text | None, Meta(description="Likewise. A date alone includes its whole day.")] = None
    city: Annotated[Text | None, Meta(description="It holds only in lists that ask for this `city`.")] = None

    def __post_init__(self) -> None:
        for field, action in ("position", "pin"), ("factor", "boost"):
            if self.action == action and getattr(self, field) is None:
                raise ValueError(f"A {action} needs a `{field}`")
            if self.action != action and getattr(self, field) is not None:
                raise ValueError(f"Only a {action} takes a `{field}`")
        if self.action == "pin" and len(self.restaurant_ids) > MOST_PINNED:
            raise ValueError(f"A pin takes at most {MOST_PINNED} `restaurant_ids`")
        check_field("from", self.from_, day_of)
        check_field("until", self.until, day_of)
        if self.first_day >= self.last_day:
            raise ValueError("`until` must come after `from`")

    @property
    def first_day(self) -> float:
        return -math.inf if self.from_ is None else day_of(self.from_)

    @property
    def last_day(self) -> float:
        """The first moment at which it no longer holds, in days since 1970."""
        return math.inf if self.until is None else day_of(self.until) + is_date_alone(self.until)


class NamedRule(Rule, frozen=True, kw_only=True):
    name: str
    active: Annotated[bool, Meta(description="Whether its dates include this moment.")]
    unknown_restaurants: Annotated[list[str], Meta(description="It holds for them once they are known.")]


class RuleReply(NamedRule, frozen=True, kw_only=True):
    version: str
    stale: Stale = False


class Rules(Reply, kw_only=True):
    items: Annotated[list[NamedRule], Meta(description="By name.")]


Share = Annotated[float, Meta(ge=0, le=0.5)]
Hours = Annotated[float, Meta(ge=0, le=24 * 30)]
LogDays = Annotated[int, Meta(ge=1, le=400)]
LogMegabytes = Annotated[int, Meta(ge=1, le=100_000)]


class FeedSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How lists are arranged and logged, on every replica."""

    new_share: Annotated[Share, Meta(description="Of the slots, for restaurants that were just put.")] = 0.1
    little_known_share: Annotated[Share, Meta(description="For others with under ten diners.")] = 0.005
    fatigue: Annotated[bool, Meta(description="Whether what a user keeps passing over sinks.")] = True
    attribution_hours: Annotated[Hours, Meta(description="For an event without a `request_id`.")] = 24
    log_days: Annotated[LogDays, Meta(description="For which a list stays in the log.")] = 30
    log_megabytes: Annotated[LogMegabytes, Meta(description="Past this, the oldest lists go sooner.")] = 256


class SettingsPatch(Request, frozen=True, kw_only=True):
    """The settings to change. The others stay as they are."""

    new_share: Share | UnsetType = UNSET
    little_known_share: Share | UnsetType = UNSET
    fatigue: bool | UnsetType = UNSET
    attribution_hours: Hours | UnsetType = UNSET
    log_days: LogDays | UnsetType = UNSET
    log_megabytes: LogMegabytes | UnsetType = UNSET


class SettingsReply(FeedSettings, frozen=True, kw_only=True, omit_defaults=False):
    version: str


class AbTestRequest(Request, frozen=True):
    """Gives some users another version than the current one."""

    version: Annotated[Id, Meta(description="The version to test.")]
    share: Annotated[float, Meta(ge=0, le=1, description="Of the users, who get it.")] = 0.5


class AbTest(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    version: Annotated[str, Meta(description="The version under test.")]
    share: float
    started: datetime
    stopped: Annotated[datetime | None, Meta(description="Null while it runs.")] = None


class AbTests(Reply, kw_only=True):
    items: Annotated[list[AbTest], Meta(description="Newest first.")]


class Estimate(msgspec.Struct, frozen=True):
    """A mean over users. Its 95% interval holds however often it is read, and is null on too little data."""

    mean: float | None
    low: float | None = None
    high: float | None = None


class Estimates(msgspec.Struct, frozen=True, kw_only=True):
    """What the lists of a test led to, for each user."""

    conversion: Annotated[Estimate, Meta(description="The share of users who converted.")]
    clicks_per_user: Estimate
    orders_per_user: Estimate
    value_per_user: Estimate


class Arm(Estimates, frozen=True, kw_only=True):
    name: Literal["control", "tested"]
    version: str
    users: Annotated[int, Meta(description="Who were given a list during the test.")]
    converted: Annotated[int, Meta(description="Those with an attributed order, booking or visit.")]
    clicks: int
    orders: int
    value: Annotated[float, Meta(description="Of the orders.")]


class AbTestResult(AbTest, frozen=True, kw_only=True):
    arms: Annotated[list[Arm], Meta(description="The control, and then the tested version.")]
    difference: Annotated[Estimates, Meta(description="The tested arm's figures less the control's.")]
    outcome: Annotated[
        Literal["better", "worse", "undecided"], Meta(description="Of the tested version, by `conversion`.")
    ]
    warnings: Annotated[list[str], Meta(description="Reasons not to trust the result.")]


class Assignment(msgspec.Struct, frozen=True):
    """The arm that a user is in, whether or not they have been given a list."""

    user_id: str
    arm: Literal["control", "tested"]
    version: str
