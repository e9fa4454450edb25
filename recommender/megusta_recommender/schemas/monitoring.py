"""Defines the requests and replies that read the log of lists."""

from datetime import date, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from megusta_recommender.schemas.replies import Reply
from megusta_recommender.schemas.requests import MOST_ITEMS, Id, Request

ListKind = Literal["recommendations", "similar", "search"]


class LogRequest(Request, frozen=True, kw_only=True):
    """Some lists of the log."""

    user_id: Annotated[Id | None, Meta(description="Only this user's.")] = None
    request_id: Annotated[Id | None, Meta(description="Only this one.")] = None
    before: Annotated[Id | None, Meta(description="Only those older than this `request_id`.")] = None
    limit: Annotated[int, Meta(ge=1, le=MOST_ITEMS)] = 100


class AttributedEvent(msgspec.Struct):
    restaurant_id: str
    type: str
    position: Annotated[int | None, Meta(description="Null if the list did not hold the restaurant.")]
    value: float | None


class LoggedList(msgspec.Struct):
    request_id: str
    date: datetime
    kind: ListKind
    version: str
    first_position: Annotated[int, Meta(description="1, or more on a later page.")]
    restaurant_ids: list[str]
    events: Annotated[list[AttributedEvent], Meta(description="Those that it led to.")]


class LoggedLists(Reply, kw_only=True):
    items: Annotated[list[LoggedList], Meta(description="Newest first.")]


class Health(Reply, kw_only=True):
    """How the last day's recommendations fared, on all replicas. A figure with no cases is null."""

    lists: int
    click_rate: Annotated[float | None, Meta(description="The share of lists that led to a click.")]
    order_rate: Annotated[float | None, Meta(description="That led to an order, a booking or a visit.")]
    unknown_user_share: Annotated[float | None, Meta(description="Of the lists that named a user.")]
    short_list_share: Annotated[float | None, Meta(description="Of first pages, with fewer than `limit`.")]
    coverage: Annotated[float | None, Meta(description="The share of open restaurants that were shown.")]
    model_age_seconds: float
    calibration_ratings: Annotated[int, Meta(description="The last week's ratings that a list led to.")]
    calibration_predicted: Annotated[float | None, Meta(description="Their mean `score` in that list.")]
    calibration_observed: Annotated[float | None, Meta(description="The share of them that are likes.")]


class DailyRatesRequest(Request, frozen=True, kw_only=True):
    days: Annotated[int, Meta(ge=1, le=90, description="How many, up to today.")] = 14


class DayRates(msgspec.Struct):
    """How the recommendations of one day in UTC fared. The figures are those of `Health`."""

    date: date
    lists: int
    click_rate: float | None
    order_rate: float | None


class DailyRates(Reply, kw_only=True):
    items: Annotated[list[DayRates], Meta(description="Oldest first. A day that has left the log is empty.")]
