"""Lays the live store over DATA, which gives what a training learns from."""

from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.dataset import Dataset, Events, Photos, pair_keys
from megusta_recommender.data.precedence import DatedRating, reviews_that_count
from megusta_recommender.data.reviews import is_sent_again
from megusta_recommender.live.edits import with_edits
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Source, Version
from megusta_recommender.store.records import LiveEvent, LivePhoto, Tombstone, covering_tombstones
from megusta_recommender.store.user_keys import UserKeys

Log = TypeVar("Log", bound=Events)


class Overlay(NamedTuple):
    """Holds what a version records of the store that was laid over its DATA."""

    change: int  # the last one
    sources: dict[str, Source]


def with_live_changes(dataset: Dataset, home: Home) -> tuple[Dataset, Overlay]:
    """Returns DATA with the store's deletions, edits, events and uploads, and the record of that."""
    with closing(home.open_store()) as store:
        changes, events = store.read_all()
    with home.folders.read_lock():
        edited, sources = with_edits(dataset.restaurants, changes, _current_and_newer(home))
    if changes.tombstones:
        relisted = {restaurant.restaurant_id for restaurant in edited}
        dataset = _apply_tombstones(dataset, changes.tombstones, relisted, store.user_key)
    restaurants = {each.restaurant_id: each for each in [*dataset.restaurants, *edited]}
    # What the store holds on a restaurant that is deleted, or has left DATA, waits there for its return.
    events = [event for event in events if event.review.restaurant_id in restaurants]
    photos = [photo for photo in changes.photos if photo.restaurant_id in restaurants]
    user_ids = list(dict.fromkeys([*dataset.user_ids, *(event.user_id for event in events)]))
    dataset = replace(dataset, user_ids=user_ids, restaurants=list(restaurants.values()))
    rows = {restaurant_id: row for row, restaurant_id in enumerate(restaurants)}
    if events:
        dataset = _with_events(dataset, events, rows)
    if photos:
        dataset = replace(dataset, photos=_with_photos(dataset, photos, rows, home, store.user_key))
    distinct = sum(not event.is_resend for event in events)
    counts = distinct, len(changes.restaurants), len(photos), len(changes.tombstones)
    if any(counts):
        log.info("From the live store: events %d, restaurants %d, photos %d, deletions %d", *counts)
    return dataset, Overlay(changes.change, sources)


def _current_and_newer(home: Home) -> list[Version]:
    """Returns the current version and those after it, or the newest if there is no current one to read."""
    versions = home.readable_versions()
    names, current = [version.name for version in versions], home.current_name()
    return versions[names.index(current) if current in names else -1 :]


def _apply_tombstones(
    dataset: Dataset, tombstones: set[Tombstone], relisted: set[str], user_key: UserKeys
) -> Dataset:
    """Takes out whatever the tombstones cover, apart from restaurants that were put again."""
    photos = dataset.photos
    keys = [user_key(user_id) for user_id in dataset.user_ids]
    restaurant_ids = [restaurant.restaurant_id for restaurant in dataset.restaurants]
    erased = {tombstone.user_key for tombstone in tombstones if tombstone.is_erasure}
    deleted = {tombstone.restaurant_id for tombstone in tombstones if tombstone.deletes_restaurant} - relisted
    users_kept = np.array([key not in erased for key in keys], bool)
    restaurants_kept = np.array([restaurant_id not in deleted for restaurant_id in restaurant_ids], bool)
    user_rows, restaurant_rows = _new_rows(users_kept), _new_rows(restaurants_kept)
    deleters = {tombstone.user_key for tombstone in tombstones}
    has_deleted = np.array([key in deleters for key in keys], bool)

    def remaining(log: Log) -> Log:
        kept = users_kept[log.user] & restaurants_kept[log.restaurant]
        for row in np.flatnonzero(has_deleted[log.user]):
            kept[row] &= Tombstone(keys[log.user[row]], restaurant_ids[log.restaurant[row]]) not in tombstones
        return log[kept].renumbered(user_rows, restaurant_rows)

    photos_kept = [
        not tombstones
        & covering_tombstones(keys[user] if user >= 0 else "", restaurant_ids[restaurant], photo_id)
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


def _new_rows(kept: Mask) -> Rows:
    """Returns the new row of each old one. The extra entry keeps -1 as -1."""
    return np.append(kept.cumsum() - 1, -1).astype(np.int32)


def _with_events(dataset: Dataset, live: list[LiveEvent], restaurant_rows: dict[str, int]) -> Dataset:
    """Adds the store's events, which come by user, and derives the reviews of their pairs anew."""
    user_rows = {user_id: row for row, user_id in enumerate(dataset.user_ids)}
    dated = not np.isnan(dataset.reviews.day).all()

    def as_arrays(events: list[LiveEvent], rivals: dict[int, DatedRating]) -> Events:
        user = np.array([user_rows[event.user_id] for event in events], np.int32)
        restaurant = np.array([restaurant_rows[event.review.restaurant_id] for event in events], np.int32)
        found = zip(events, map(rivals.get, pair_keys(user, restaurant).tolist()), strict=True)
        rating, day = np.array([event.review.laid_over(old, dataset.scale, dated) for event, old in found]).T
        return Events.untyped(user, restaurant, rating.astype(np.float32), day)

    added = as_arrays([event for event in live if not event.is_resend], {})
    counting = [
        LiveEvent(user_id, review)
        for user_id, own in groupby(live, lambda event: event.user_id)
        for review in reviews_that_count(event.review for event in own)
    ]
    in_data = dataset.reviews[contested := np.isin(dataset.reviews.pair_keys(), added.pair_keys())]
    ratings = map(DatedRating, in_data.rating.tolist(), in_data.day.tolist())
    rivals = dict(zip(in_data.pair_keys().tolist(), ratings, strict=True))
    reviews = dataset.reviews[~contested].extended(as_arrays(counting, rivals))
    events = dataset.events.extended(added)
    events = events[~is_sent_again(events)]  # DATA may have been exported after they were sent
    return replace(dataset, events=events if len(events) > len(reviews) else reviews, reviews=reviews)


def _with_photos(
    dataset: Dataset, live: list[LivePhoto], restaurant_rows: dict[str, int], home: Home, user_key: UserKeys
) -> Photos:
    """Returns DATA's photos, and then the uploads that it does not have."""
    old = dataset.photos
    user_rows = {user_key(user_id): row for row, user_id in enumerate(dataset.user_ids)}
    taken = set(zip(old.restaurant.tolist(), old.ids, strict=True))
    live = [photo for photo in live if (restaurant_rows[photo.restaurant_id], photo.photo_id) not in taken]
    restaurant = np.array([restaurant_rows[photo.restaurant_id] for photo in live], np.int32)
    return Photos(
        old.ids + [photo.photo_id for photo in live],
        old.paths + [home.photos.upload(photo.digest) for photo in live],
        np.append(old.restaurant, restaurant),
        np.append(old.user, np.array([user_rows.get(photo.user_key, -1) for photo in live], np.int32)),
    )
