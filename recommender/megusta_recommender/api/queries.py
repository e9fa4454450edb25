"""Builds the model's query from requests and their users' profiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC

import numpy as np

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import positions_km
from megusta_recommender.core.query import Moment, Query, UserProfile
from megusta_recommender.data.dataset import SECONDS_A_DAY, today
from megusta_recommender.live.recent_visitors import HALF_LIFE
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.schemas.requests import (
    DAYS_OF_GRACE,
    ListRequest,
    ScoresRequest,
    is_date_alone,
    query_moment,
)

LATEST_CLOCKS = 50  # events, among which the person's own clock is looked for


def build_query(
    snapshot: Snapshot,
    profiles: Sequence[UserProfile],
    requests: Sequence[ListRequest | ScoresRequest],
    photo: Floats | None = None,
) -> Query:
    """Returns the query of these people. There is a request for each of them, or one for them all."""
    requests, moments = list(requests) * (len(profiles) // len(requests)), []
    model, recent = snapshot.model, snapshot.recent_visitors
    has_events = model.features.reads_events or any(profile.events for profile in profiles)
    if has_events or recent:
        asked, now = list(zip(requests, profiles, strict=True)), _now(model.features.reads_events)
        profiles = [profile if request.at else _up_to_now(profile, now) for request, profile in asked]
        moments = [_moment(request.at, profile, now) for request, profile in asked]
    query = Query.of_profiles(profiles, photo, moments if has_events else None)
    if recent:
        fading = np.array([2 ** (-abs(day - recent.day) / HALF_LIFE) for day, _ in moments], np.float32)
        if rises := model.usual_shares.rises(recent.restaurant, recent.visitors, fading):
            query = replace(query, rises=rises)
    points = [request.point for request in requests]
    if any(points):
        degrees = [(point.latitude, point.longitude) if point else (np.nan, np.nan) for point in points]
        query = replace(query, position=positions_km(np.array(degrees, float)))
    return query


def _now(by_the_minute: bool) -> float:
    """Returns the end of this minute or of this day, so that a repeated request gets the same answer."""
    steps = 24 * 60 if by_the_minute else 1
    return math.ceil(today() * steps) / steps


def _up_to_now(profile: UserProfile, now: float) -> UserProfile:
    """Takes events of the coming day to have just happened, as a sender's clock or time zone may be ahead."""
    log = profile.events
    if not log or not len(log.day) or not log.day.item(-1) > now:
        return profile
    day = np.where(log.day <= now + DAYS_OF_GRACE, np.minimum(log.day, now), log.day)
    return replace(profile, events=replace(log, day=day))


def _moment(at: str | None, profile: UserProfile, now: float) -> Moment:
    """Where the request gives no local offset, the clock is that of the person's latest event."""
    time = None if at is None else query_moment(at)
    if time and (offset := time.utcoffset()):
        return Moment(time.timestamp() / SECONDS_A_DAY, offset.total_seconds() / 3600)
    latest = profile.events.utc_offset[-LATEST_CLOCKS:].tolist() if profile.events else []
    hours = next((hours for hours in reversed(latest) if not math.isnan(hours)), math.nan)
    day = now if time is None else time.replace(tzinfo=UTC).timestamp() / SECONDS_A_DAY
    if at is None or time is None or time.tzinfo:
        return Moment(day, hours)
    if is_date_alone(at):
        return Moment(day)
    hours = 0 if math.isnan(hours) else hours
    return Moment(day - hours / 24, hours)
