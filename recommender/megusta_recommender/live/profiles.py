"""Builds a user's profile: from a version, with the store's rows laid over it, or from a request's `history`.

Laying a row over a profile that has it changes nothing, and the rows may come in any number of steps. So a
worker that keeps a profile up to date has the same one as a worker that builds it anew.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from megusta_recommender.core.arrays import Mask
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.query import Histories, UserProfile
from megusta_recommender.data.dataset import VISIT, Events, Reviews, today
from megusta_recommender.data.precedence import UNDATED, LiveReview, reviews_that_count
from megusta_recommender.live.merging import (
    LiveEvents,
    NumberedEvents,
    columns_of,
    contest,
    dated_if,
    is_among,
    replaced_rows,
    reviews_among,
)
from megusta_recommender.live.profile_cache import LiveProfile
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.writes import as_review
from megusta_recommender.registry.version import Version
from megusta_recommender.schemas.requests import Visit
from megusta_recommender.store.queries import CANCELLED, COUNTED, COUNTING_REVIEW, RESTAURANT_ID


def trained_profile(version: Version, row: int) -> UserProfile:
    """Returns what the version has of the user in a row, or of a stranger for -1. Nothing is copied."""
    reviews, events = version.reviews, version.events
    span = slice(reviews.offsets.item(row), reviews.offsets.item(row + 1)) if row >= 0 else slice(0)
    ratings = reviews.rating[span]
    history = Histories.single(reviews.restaurant[span], version.scale.centred(ratings), reviews.day[span])
    return UserProfile(row, history, ratings, events.of_person(row) if events and row >= 0 else None)


def without_deleted(snapshot: Snapshot, trained: UserProfile, deleted: set[str]) -> LiveProfile:
    """Begins a live profile with the version's, less the restaurants that the user has deleted."""
    events, reviews, row = _trained_events(trained), _numbered_reviews(reviews_of(trained)), trained.row
    if deleted:
        rows = np.array(list(map(snapshot.row, deleted)))
        if (gone := is_among(reviews.restaurant, rows)).any():
            row = -1  # their own embedding has learned from the review that they took back
        events, reviews = events[~is_among(events.restaurant, rows)], reviews[~gone]
        trained = _profile(snapshot.version, row, reviews, events)
    return LiveProfile(snapshot.version.change, trained, events.number, reviews, reviews)


def with_events(
    snapshot: Snapshot, trained: UserProfile, old: LiveProfile, rows: Sequence[Any]
) -> LiveProfile:
    """Lays rows of the store over `old`, which began as `trained`."""
    version = snapshot.version
    events = NumberedEvents(*columns_of(events_of(old.profile)), old.event_numbers)
    held = events_of(trained)
    live = _live_events(snapshot, rows).aligned(held, snapshot.restaurant, version.change)
    live = live.localised(snapshot.restaurant)
    replaced = replaced_rows(held, as_trained(version, live)) - len(held)  # their numbers
    seen = live.number[live.role != COUNTING_REVIEW]
    counted = NumberedEvents(*columns_of(live), live.number)[live.role == COUNTED]
    events = _spliced(events, is_among(events.number, np.append(replaced, seen)), counted)

    trained_reviews, row = old.trained_reviews, old.profile.row
    if len(cancelled := live.restaurant[live.role == CANCELLED]):
        remaining = events[(events.number < 0) & is_among(events.restaurant, cancelled)]
        counting = _numbered_reviews(reviews_among(remaining, version.manifest.dated))
        trained_reviews = _spliced(trained_reviews, is_among(trained_reviews.restaurant, cancelled), counting)
    rivals = trained_reviews[is_among(trained_reviews.restaurant, live.restaurant)]
    sent = live[live.role == COUNTING_REVIEW]
    outcome = contest(rivals, sent, version.manifest.dated)
    counting = rivals[~outcome.contested].extended(NumberedEvents(*columns_of(outcome.reviews), sent.number))
    reviews = _spliced(old.reviews, is_among(old.reviews.restaurant, live.restaurant), counting)
    profile = _profile(version, row, reviews, events)
    return LiveProfile(old.change, profile, events.number, reviews, trained_reviews)


def _live_events(snapshot: Snapshot, rows: Sequence[Any]) -> LiveEvents:
    """Converts one user's rows of the store, apart from those of restaurants that are not known."""
    ids = [row[RESTAURANT_ID] for row in rows]
    row_of = {id_: snapshot.row(id_) for id_ in set(ids)}
    restaurant = np.fromiter(map(row_of.get, ids), np.int32, len(ids))
    return LiveEvents.of(rows, np.zeros_like(restaurant), restaurant, snapshot.version.scale)


def of_history(snapshot: Snapshot, visits: Sequence[Visit]) -> UserProfile:
    """Builds a profile from a request's `history`, whose undated events are taken to be from today."""
    version, day = snapshot.version, math.floor(today())
    sent = [as_review(visit, day) for visit in visits]
    counting = reviews_that_count(sent)
    # An event with a date counts once, as in DATA.
    distinct = {
        number if each.day is None else (each.restaurant_id, each.kind, each.rating, each.day): each
        for number, each in enumerate(sent)
    }
    rows = [_as_row(COUNTING_REVIEW, each) for each in counting]
    if (
        says_more := version.events
        or len(sent) > len(counting)
        or any(each.type or each.date for each in visits)
    ):
        rows += [_as_row(COUNTED, each) for each in distinct.values()]
    live = _live_events(snapshot, rows).localised(snapshot.restaurant)
    reviews = dated_if(version.manifest.dated, Reviews(*columns_of(live))[live.role == COUNTING_REVIEW])
    reviews = reviews[np.fmax(reviews.day, UNDATED).argsort(kind="stable")]
    return _profile(version, -1, reviews, live[live.role == COUNTED] if says_more else None)


def _as_row(role: int, event: LiveReview) -> tuple[Any, ...]:
    """Lays an event of a history out as a row of the store. Without a date, it has no time of day."""
    restaurant_id, rating, day, arrived, until, kind, utc_offset, *_ = event
    day, until = (arrived, arrived + 1) if day is None else (day, until)
    return role, 0, kind, rating, day, utc_offset, arrived, until, 0, restaurant_id


def _profile(version: Version, row: int, reviews: Events, events: Events | None) -> UserProfile:
    history = Histories.single(reviews.restaurant, version.scale.centred(reviews.rating), reviews.day)
    log = None if events is None else EventLog.of(Events(*columns_of(events)), 1)
    return UserProfile(row, history, reviews.rating, log)


def events_of(profile: UserProfile) -> Events:
    """Returns a profile's events, which are its reviews if it has no log."""
    return profile.events.events() if profile.events else reviews_of(profile)


def reviews_of(profile: UserProfile) -> Events:
    restaurant = profile.history.restaurant
    return Events.untyped(np.zeros_like(restaurant), restaurant, profile.ratings, profile.history.day)


def _trained_events(trained: UserProfile) -> NumberedEvents:
    events = events_of(trained)
    return NumberedEvents(*columns_of(events), np.arange(-len(events), 0))


def _numbered_reviews(reviews: Events) -> NumberedEvents:
    """Numbers a version's reviews below zero, and in its own order, which is by restaurant within a day."""
    return NumberedEvents(*columns_of(reviews), reviews.restaurant - np.int64(2**31))


def as_trained(version: Version, live: LiveEvents) -> LiveEvents:
    """Returns the events as the version would hold them. One without a log has only what its reviews say."""
    if version.events:
        return live
    kind = np.where(live.kind > VISIT, live.kind, Events.untyped(*columns_of(live)[:4]).kind)
    lost_date = (live.first_change <= version.change) & (not version.manifest.dated)
    return replace(live, kind=kind, day=np.where(lost_date, np.nan, live.day))


def _spliced(events: NumberedEvents, dropped: Mask, added: NumberedEvents) -> NumberedEvents:
    """Returns the events without some and with others, in the order of their days and then their numbers."""
    events = (events[~dropped] if dropped.any() else events).extended(added)
    day, number = np.fmax(events.day, UNDATED), events.number
    is_ordered = ((day[:-1] < day[1:]) | ((day[:-1] == day[1:]) & (number[:-1] < number[1:]))).all()
    # Complex numbers sort by both parts at once, and a stable sort is quick where most are in order.
    return events if is_ordered else events[(day + 1j * number).argsort(kind="stable")]
