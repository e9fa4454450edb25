"""DATA with the live store laid over it: what a training learns from."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from megusta_common.progress import log
from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.dataset import Dataset, Photos, Restaurant, Reviews, pair_keys
from megusta_recommender.live.edits import with_edits
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Source, Version
from megusta_recommender.store.records import (
    LivePhoto,
    LiveReview,
    Opinion,
    Tombstone,
    tombstones_over,
)
from megusta_recommender.store.user_keys import UserKeys


class Overlay(NamedTuple):
    """What a version records of the store that was laid over its DATA."""

    change: int  # the last one
    sources: dict[str, Source]


def with_live_changes(dataset: Dataset, home: Home) -> tuple[Dataset, Overlay]:
    with closing(home.open_store()) as store:
        changes, reviews = store.everything()
    with home.folders.unchanging():
        edited, sources = with_edits(dataset.restaurants, changes, _current_and_newer(home))
    if changes.tombstones:
        relisted = {restaurant.restaurant_id for restaurant in edited}
        dataset = _without(dataset, changes.tombstones, relisted, store.user_key)
    restaurants = {each.restaurant_id: each for each in [*dataset.restaurants, *edited]}
    # What the store holds on a restaurant that is deleted, or has left DATA, waits there for its return.
    reviews = [(user_id, review) for user_id, review in reviews if review.restaurant_id in restaurants]
    photos = [photo for photo in changes.photos if photo.restaurant_id in restaurants]
    user_ids = list(dict.fromkeys([*dataset.user_ids, *(user_id for user_id, _ in reviews)]))
    dataset = replace(dataset, user_ids=user_ids, restaurants=list(restaurants.values()))
    if reviews:
        dataset = replace(dataset, reviews=_with_reviews(dataset, reviews))
    if photos:
        dataset = replace(dataset, photos=_with_photos(dataset, photos, home, store.user_key))
    counts = len(reviews), len(changes.restaurants), len(photos), len(changes.tombstones)
    if any(counts):
        log.info("From the live store: reviews %d, restaurants %d, photos %d, deletions %d", *counts)
    return dataset, Overlay(changes.change, sources)


def _current_and_newer(home: Home) -> list[Version]:
    """If the current one cannot be read, or none is current, the newest stands in for it."""
    versions = home.readable_versions()
    names, current = [version.name for version in versions], home.current_name()
    return versions[names.index(current) if current in names else -1 :]


def _without(dataset: Dataset, tombstones: set[Tombstone], relisted: set[str], user_key: UserKeys) -> Dataset:
    reviews, photos = dataset.reviews, dataset.photos
    keys = [user_key(user_id) for user_id in dataset.user_ids]
    restaurant_ids = [restaurant.restaurant_id for restaurant in dataset.restaurants]
    erased = {tombstone.user_key for tombstone in tombstones if tombstone.is_erasure}
    deleted = {tombstone.restaurant_id for tombstone in tombstones if tombstone.is_of_restaurant} - relisted
    users_kept = np.array([key not in erased for key in keys], bool)
    restaurants_kept = np.array([restaurant_id not in deleted for restaurant_id in restaurant_ids], bool)

    reviews_kept = users_kept[reviews.user] & restaurants_kept[reviews.restaurant]
    deleters = {tombstone.user_key for tombstone in tombstones}
    for row in np.flatnonzero(np.array([key in deleters for key in keys], bool)[reviews.user]):
        reviews_kept[row] &= (
            Tombstone(keys[reviews.user[row]], restaurant_ids[reviews.restaurant[row]]) not in tombstones
        )
    photos_kept = [
        not tombstones
        & tombstones_over(keys[user] if user >= 0 else "", restaurant_ids[restaurant], photo_id)
        for photo_id, restaurant, user in zip(photos.ids, photos.restaurant, photos.user, strict=True)
    ]

    reviews, photos = reviews[reviews_kept], photos[np.array(photos_kept, bool)]
    user_rows, restaurant_rows = _renumbered(users_kept), _renumbered(restaurants_kept)
    return Dataset(
        [dataset.user_ids[row] for row in np.flatnonzero(users_kept)],
        [dataset.restaurants[row] for row in np.flatnonzero(restaurants_kept)],
        replace(reviews, user=user_rows[reviews.user], restaurant=restaurant_rows[reviews.restaurant]),
        replace(photos, user=user_rows[photos.user], restaurant=restaurant_rows[photos.restaurant]),
        dataset.scale,
    )


def _renumbered(kept: Mask) -> Rows:
    """The new row of each old one. The extra entry keeps -1 as -1."""
    return np.append(kept.cumsum() - 1, -1).astype(np.int32)


def _restaurant_rows(restaurants: Sequence[Restaurant]) -> dict[str, int]:
    return {restaurant.restaurant_id: row for row, restaurant in enumerate(restaurants)}


def _with_reviews(dataset: Dataset, live: list[tuple[str, LiveReview]]) -> Reviews:
    old, restaurant_rows = dataset.reviews, _restaurant_rows(dataset.restaurants)
    user_rows = {user_id: row for row, user_id in enumerate(dataset.user_ids)}
    user = np.array([user_rows[user_id] for user_id, _ in live], np.int32)
    restaurant = np.array([restaurant_rows[review.restaurant_id] for _, review in live], np.int32)
    pairs = pair_keys(user, restaurant)
    old_pairs = old.pair_keys()
    contested = np.isin(old_pairs, pairs)
    rivals = {
        old_pairs.item(row): Opinion(old.rating.item(row), old.day.item(row))
        for row in np.flatnonzero(contested)
    }
    dated = not np.isnan(old.day).all()
    winners = [
        review.over(rivals.get(pair), dataset.scale, dated)
        for pair, (_, review) in zip(pairs.tolist(), live, strict=True)
    ]
    rating, day = np.array(winners).T
    old = old[~contested]
    return Reviews(
        np.append(old.user, user),
        np.append(old.restaurant, restaurant),
        np.append(old.rating, rating.astype(np.float32)),
        np.append(old.day, day),
    )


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
