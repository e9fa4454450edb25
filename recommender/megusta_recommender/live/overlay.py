"""DATA with the live store laid over it: what a training learns from."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.dataset import Dataset, Events, Photos, Restaurant, Reviews, pair_keys
from megusta_recommender.data.precedence import DatedRating, counting_reviews
from megusta_recommender.data.reviews import is_sent_again
from megusta_recommender.live.edits import with_edits
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Source, Version
from megusta_recommender.store.records import LiveEvent, LivePhoto, Tombstone, tombstones_over
from megusta_recommender.store.user_keys import UserKeys

Log = TypeVar("Log", bound=Events)


class Overlay(NamedTuple):
    """What a version records of the store that was laid over its DATA."""

    change: int  # the last one
    sources: dict[str, Source]


def with_live_changes(dataset: Dataset, home: Home) -> tuple[Dataset, Overlay]:
    with closing(home.open_store()) as store:
        changes, events = store.everything()
    with home.folders.unchanging():
        edited, sources = with_edits(dataset.restaurants, changes, _current_and_newer(home))
    if changes.tombstones:
        relisted = {restaurant.restaurant_id for restaurant in edited}
        dataset = _without(dataset, changes.tombstones, relisted, store.user_key)
    restaurants = {each.restaurant_id: each for each in [*dataset.restaurants, *edited]}
    # What the store holds on a restaurant that is deleted, or has left DATA, waits there for its return.
    events = [event for event in events if event.review.restaurant_id in restaurants]
    photos = [photo for photo in changes.photos if photo.restaurant_id in restaurants]
    user_ids = list(dict.fromkeys([*dataset.user_ids, *(event.user_id for event in events)]))
    dataset = replace(dataset, user_ids=user_ids, restaurants=list(restaurants.values()))
    if events:
        dataset = _with_events(dataset, events)
    if photos:
        dataset = replace(dataset, photos=_with_photos(dataset, photos, home, store.user_key))
    distinct = sum(not event.is_resend for event in events)
    counts = distinct, len(changes.restaurants), len(photos), len(changes.tombstones)
    if any(counts):
        log.info("From the live store: events %d, restaurants %d, photos %d, deletions %d", *counts)
    return dataset, Overlay(changes.change, sources)


def _current_and_newer(home: Home) -> list[Version]:
    """If the current one cannot be read, or none is current, the newest stands in for it."""
    versions = home.readable_versions()
    names, current = [version.name for version in versions], home.current_name()
    return versions[names.index(current) if current in names else -1 :]


def _without(dataset: Dataset, tombstones: set[Tombstone], relisted: set[str], user_key: UserKeys) -> Dataset:
    """Takes out whatever the tombstones cover, apart from restaurants that were put again."""
    photos = dataset.photos
    keys = [user_key(user_id) for user_id in dataset.user_ids]
    restaurant_ids = [restaurant.restaurant_id for restaurant in dataset.restaurants]
    erased = {tombstone.user_key for tombstone in tombstones if tombstone.is_erasure}
    deleted = {tombstone.restaurant_id for tombstone in tombstones if tombstone.is_of_restaurant} - relisted
    users_kept = np.array([key not in erased for key in keys], bool)
    restaurants_kept = np.array([restaurant_id not in deleted for restaurant_id in restaurant_ids], bool)
    user_rows, restaurant_rows = _renumbered(users_kept), _renumbered(restaurants_kept)
    deleters = {tombstone.user_key for tombstone in tombstones}
    has_deleted = np.array([key in deleters for key in keys], bool)

    def remaining(log: Log) -> Log:
        kept = users_kept[log.user] & restaurants_kept[log.restaurant]
        for row in np.flatnonzero(has_deleted[log.user]):
            kept[row] &= Tombstone(keys[log.user[row]], restaurant_ids[log.restaurant[row]]) not in tombstones
        return log[kept].renumbered(user_rows, restaurant_rows)

    photos_kept = [
        not tombstones
        & tombstones_over(keys[user] if user >= 0 else "", restaurant_ids[restaurant], photo_id)
        for photo_id, restaurant, user in zip(photos.ids, photos.restaurant, photos.user, strict=True)
    ]
    reviews, photos = remaining(dataset.reviews), photos[np.array(photos_kept, bool)]
    return Dataset(
        [dataset.user_ids[row] for row in np.flatnonzero(users_kept)],
        [dataset.restaurants[row] for row in np.flatnonzero(restaurants_kept)],
        remaining(dataset.events) if len(dataset.events) > len(dataset.reviews) else reviews,
        reviews,
        replace(photos, user=user_rows[photos.user], restaurant=restaurant_rows[photos.restaurant]),
        dataset.scale,
    )


def _renumbered(kept: Mask) -> Rows:
    """The new row of each old one. The extra entry keeps -1 as -1."""
    return np.append(kept.cumsum() - 1, -1).astype(np.int32)


def _restaurant_rows(restaurants: Sequence[Restaurant]) -> dict[str, int]:
    return {restaurant.restaurant_id: row for row, restaurant in enumerate(restaurants)}


def _with_events(dataset: Dataset, live: list[LiveEvent]) -> Dataset:
    """Adds the store's events, which come by user, and derives the reviews of their pairs anew."""
    user_rows = {user_id: row for row, user_id in enumerate(dataset.user_ids)}
    restaurant_rows = _restaurant_rows(dataset.restaurants)
    old, dated = dataset.reviews, not np.isnan(dataset.reviews.day).all()

    def as_arrays(events: list[LiveEvent], rivals: Reviews) -> Events:
        user = np.array([user_rows[event.user_id] for event in events], np.int32)
        restaurant = np.array([restaurant_rows[event.review.restaurant_id] for event in events], np.int32)
        ratings = map(DatedRating, rivals.rating.tolist(), rivals.day.tolist())
        by_pair = dict(zip(rivals.pair_keys().tolist(), ratings, strict=True))
        rating, day = np.array(
            [
                event.review.laid_over(by_pair.get(pair), dataset.scale, dated)
                for pair, event in zip(pair_keys(user, restaurant).tolist(), events, strict=True)
            ]
        ).T
        return Events(user, restaurant, rating.astype(np.float32), day)

    added = as_arrays([event for event in live if not event.is_resend], old[np.arange(0)])
    counting = [
        LiveEvent(user_id, review)
        for user_id, own in groupby(live, lambda event: event.user_id)
        for review in counting_reviews(event.review for event in own)
    ]
    contested = np.isin(old.pair_keys(), added.pair_keys())
    reviews = old[~contested].extended(as_arrays(counting, old[contested]))
    events = dataset.events.extended(added)
    events = events[~is_sent_again(events)]  # DATA may have been exported after they were sent
    return replace(dataset, events=events if len(events) > len(reviews) else reviews, reviews=reviews)


def _with_photos(dataset: Dataset, live: list[LivePhoto], home: Home, user_key: UserKeys) -> Photos:
    old, restaurant_rows = dataset.photos, _restaurant_rows(dataset.restaurants)
    user_rows = {user_key(user_id): row for row, user_id in enumerate(dataset.user_ids)}
    taken = set(zip(old.restaurant.tolist(), old.ids, strict=True))
    live = [photo for photo in live if (restaurant_rows[photo.restaurant_id], photo.photo_id) not in taken]
    return Photos(
        old.ids + [photo.photo_id for photo in live],
        old.paths + [home.photos.upload(photo.digest) for photo in live],
        np.append(
            old.restaurant, np.array([restaurant_rows[photo.restaurant_id] for photo in live], np.int32)
        ),
        np.append(old.user, np.array([user_rows.get(photo.user_key, -1) for photo in live], np.int32)),
    )
