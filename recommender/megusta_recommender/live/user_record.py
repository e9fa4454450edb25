"""Lists all that is held on a user, with the dates, words and restaurants that the model does not see."""

import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

from megusta_recommender.core.query import as_given
from megusta_recommender.data.dataset import KINDS, SECONDS_A_DAY, Events, Restaurant
from megusta_recommender.data.precedence import UNDATED
from megusta_recommender.live import profiles
from megusta_recommender.live.merging import LiveEvents, columns_of, contest, replaced_rows
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.live.users import UserLookup, live_changes
from megusta_recommender.schemas.replies import EventRecord, Review
from megusta_recommender.store.queries import (
    CANCELLED,
    COUNTED,
    COUNTING_REVIEW,
    DETAILS,
    RESTAURANT_ID,
    USER_IN_DETAIL,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UserRecord:
    """Holds one user's events and reviews, from the version and from the whole store."""

    def __init__(self, store: LiveStore, snapshot: Snapshot, user_id: str) -> None:
        self._snapshot, self._profile = snapshot, UserLookup(store).profile(snapshot, user_id)
        rows, deleted = live_changes(store, snapshot, USER_IN_DETAIL, store.user_key(user_id), since=0)
        self._details = {(row[0] == COUNTING_REVIEW, row[1]): row[RESTAURANT_ID + 1 :] for row in rows}
        # Restaurants that the snapshot does not know get the rows after its own.
        ids = [row[RESTAURANT_ID] for row in rows]
        self._unknown = [id_ for id_ in dict.fromkeys(ids) if snapshot.row(id_) < 0]
        extra = {id_: row for row, id_ in enumerate(self._unknown, len(snapshot))}
        restaurant = np.array([extra.get(id_, snapshot.row(id_)) for id_ in ids], np.int32)
        live = LiveEvents.of(rows, np.zeros_like(restaurant), restaurant, snapshot.version.scale)
        version = snapshot.version
        trained = profiles.trained_profile(version, -1 if "" in deleted else version.user_ids.row(user_id))
        held = profiles.events_of(profiles.without_deleted(snapshot, trained, deleted).profile)
        live = live[live.number.argsort()].aligned(held, self._restaurant, version.change)
        self._live = live = live.localised(self._restaurant)
        self._sent = live[(live.role == COUNTED) | (live.role == CANCELLED)]
        replaced = replaced_rows(held, profiles.as_trained(version, self._sent))
        self.from_data = held[np.delete(np.arange(len(held)), replaced)]

    def __len__(self) -> int:
        return len(self.from_data) + len(self._sent)

    def has_events_at(self, restaurant_id: str) -> bool:
        row = self._snapshot.row(restaurant_id)
        return (
            restaurant_id in self._unknown or row in self.from_data.restaurant or row in self._sent.restaurant
        )

    def events(self, offset: int, limit: int) -> list[EventRecord]:
        """Returns a page of the events, newest first."""
        events = self.from_data.extended(Events(*columns_of(self._sent)))
        page = np.fmax(events.day, UNDATED).argsort(kind="stable")[::-1][offset : offset + limit]
        records = []
        for row in page.tolist():
            _, restaurant, rating, day, kind, utc_offset = (column.item(row) for column in columns_of(events))
            details = {}
            if (sent := row - len(self.from_data)) >= 0:
                details = dict(zip(DETAILS, self._details[False, self._sent.number.item(sent)], strict=True))
            restaurant_id, date = self._restaurant(restaurant).restaurant_id, _to_the_second(day, utc_offset)
            records.append(EventRecord(restaurant_id, KINDS[kind], as_given(rating), date, **details))
        return records

    def reviews(self) -> list[Review]:
        """Returns the reviews that count, oldest first."""
        held, sent = profiles.reviews_of(self._profile), self._live[self._live.role == COUNTING_REVIEW]
        outcome = contest(held, sent, dated=True)
        texts = {
            row: self._details[True, number][0]
            for row, number in zip(
                sent.restaurant[outcome.won].tolist(), sent.number[outcome.won].tolist(), strict=True
            )
        }
        counting, reviews = held[~outcome.contested].extended(outcome.reviews), []
        counting = counting[np.fmax(counting.day, UNDATED).argsort(kind="stable")]
        for row, rating, day in zip(*(column.tolist() for column in columns_of(counting)[1:4]), strict=True):
            restaurant = self._restaurant(row)
            name = None if row in self._snapshot.deleted else restaurant.name
            reviews.append(
                Review(restaurant.restaurant_id, name, as_given(rating), _to_the_second(day), texts.get(row))
            )
        return reviews

    def _restaurant(self, row: int) -> Restaurant:
        known = len(self._snapshot)
        return self._snapshot.restaurant(row) if row < known else Restaurant(self._unknown[row - known])


def _to_the_second(day: float, utc_offset: float = math.nan) -> datetime | None:
    return moment_of(float(np.round(day * SECONDS_A_DAY)) / SECONDS_A_DAY, utc_offset)


def moment_of(day: float, utc_offset: float) -> datetime | None:
    """Returns a day's moment to the microsecond, on the local clock if its offset in hours is known."""
    if math.isnan(day):
        return None
    offset = timedelta(seconds=0 if math.isnan(utc_offset) else round(utc_offset * 3600))
    return (_EPOCH + timedelta(microseconds=round(day * (SECONDS_A_DAY * 1e6)))).astimezone(timezone(offset))
