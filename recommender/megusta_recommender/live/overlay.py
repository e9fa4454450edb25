"""Lays the live store over DATA, which gives what a training learns from."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from megusta_common.progress import log
from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.data.dataset import (
    Dataset,
    Events,
    Photos,
    RatingScale,
    Reviews,
    ReviewTexts,
    pair_keys,
)
from megusta_recommender.live.edits import with_edits
from megusta_recommender.live.merging import LiveEvents, columns_of, contest, replaced_rows, reviews_among
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Source, Version
from megusta_recommender.store import queries
from megusta_recommender.store.records import LivePhoto, Tombstone, covering_tombstones
from megusta_recommender.store.store import ROW_BATCH
from megusta_recommender.store.user_keys import UserKeys

Log = TypeVar("Log", Events, Reviews, ReviewTexts)


class Overlay(NamedTuple):
    """Holds what a version records of the store that was laid over its DATA."""

    change: int  # the last one
    sources: dict[str, Source]


def with_live_changes(dataset: Dataset, home: Home) -> tuple[Dataset, Overlay]:
    """Returns DATA with the store's deletions, edits, events and uploads, and the record of that."""
    with closing(home.open_store()) as store, store.reading() as connection:
        changes = queries.catalogue(connection, 0)
        with home.folders.read_lock():
            edited, sources = with_edits(dataset.restaurants, changes, _current_and_newer(home))
        if changes.tombstones:
            relisted = {restaurant.restaurant_id for restaurant in edited}
            dataset = _apply_tombstones(dataset, changes.tombstones, relisted, store.user_key)
        restaurants = {each.restaurant_id: each for each in [*dataset.restaurants, *edited]}
        dataset = replace(dataset, restaurants=list(restaurants.values()))
        # What the store holds on a restaurant that is deleted, or has left DATA, waits there for its return.
        rows = {restaurant_id: row for row, restaurant_id in enumerate(restaurants)}
        senders = queries.user_ids(connection)
        live = _read_events(connection, list(senders), rows, dataset.scale)
        texts = dict(connection.execute(queries.REVIEW_TEXTS).all())
    if len(live):
        dataset, live = _with_users(dataset, live, list(senders.values()))
        restaurant_in = dataset.restaurants.__getitem__
        live = live.aligned(dataset.events, restaurant_in).localised(restaurant_in)
        dataset = _with_events(dataset, live, texts)
    if photos := [photo for photo in changes.photos if photo.restaurant_id in restaurants]:
        dataset = replace(dataset, photos=_with_photos(dataset, photos, rows, home, store.user_key))
    distinct = np.count_nonzero(live.role == queries.COUNTED)
    counts = distinct, len(changes.restaurants), len(photos), len(changes.tombstones)
    if any(counts):
        log.info("From the live store: events %d, restaurants %d, photos %d, deletions %d", *counts)
    return dataset, Overlay(changes.change, sources)


def _read_events(
    connection: Connection, keys: list[str], restaurant_rows: dict[str, int], scale: RatingScale
) -> LiveEvents:
    """Reads all events and reviews in batches, and orders them by arrival. A user is a row of `keys`."""
    user_rows = {key: row for row, key in enumerate(keys)}

    def as_arrays(rows: Sequence[Any]) -> LiveEvents:
        user = np.array([user_rows[row[-1]] for row in rows], np.int32)
        restaurant = np.array([restaurant_rows.get(row[-2], -1) for row in rows], np.int32)
        return LiveEvents.of(rows, user, restaurant, scale)

    parts = [as_arrays([])]
    for query in queries.EVERYTHING:
        parts += map(as_arrays, connection.execute(query.execution_options(yield_per=ROW_BATCH)).partitions())
    live = LiveEvents(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    del parts
    return live[live.number.argsort(kind="stable")]


def _with_users(dataset: Dataset, live: LiveEvents, senders: list[str]) -> tuple[Dataset, LiveEvents]:
    """Adds the senders of these events to DATA's users, and gives the events their rows."""
    rows = {user_id: row for row, user_id in enumerate(dataset.user_ids)}
    for sender in np.unique(live.user[live.role == queries.COUNTED]).tolist():
        rows.setdefault(senders[sender], len(rows))
    sender_rows = np.array([rows.get(user_id, -1) for user_id in senders], np.int32)
    live = replace(live, user=sender_rows[live.user])
    return replace(dataset, user_ids=list(rows)), live[live.user >= 0] if (live.user < 0).any() else live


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
        log = log[kept]
        return replace(log, user=user_rows[log.user], restaurant=restaurant_rows[log.restaurant])

    photos_kept = [
        not tombstones
        & covering_tombstones(keys[user] if user >= 0 else "", restaurant_ids[restaurant], photo_id)
        for photo_id, restaurant, user in zip(photos.ids, photos.restaurant, photos.user, strict=True)
    ]
    reviews, photos = remaining(dataset.reviews), photos[np.array(photos_kept, bool)]
    return Dataset(
        [dataset.user_ids[row] for row in np.flatnonzero(users_kept)],
        [dataset.restaurants[row] for row in np.flatnonzero(restaurants_kept)],
        reviews if dataset.events is dataset.reviews else remaining(dataset.events),
        reviews,
        replace(photos, user=user_rows[photos.user], restaurant=restaurant_rows[photos.restaurant]),
        dataset.scale,
        remaining(dataset.texts),
    )


def _new_rows(kept: Mask) -> Rows:
    """Returns the new row of each old one. The extra entry keeps -1 as -1."""
    return np.append(kept.cumsum() - 1, -1).astype(np.int32)


def _with_events(dataset: Dataset, live: LiveEvents, texts: dict[int, str]) -> Dataset:
    """Adds the store's events, and derives the reviews of their pairs anew. `texts` are by number."""
    events, reviews = Events(*columns_of(dataset.events)), dataset.reviews
    dated = not np.isnan(reviews.day).all()
    if len(replaced := replaced_rows(events, live)):  # DATA may have been exported after they were sent
        events = events[np.delete(np.arange(len(events)), replaced)]
        cancelled = live[live.role == queries.CANCELLED].pair_keys()
        counting = reviews_among(events[np.isin(events.pair_keys(), cancelled)], dated)
        reviews = reviews[~np.isin(reviews.pair_keys(), cancelled)].extended(counting)
    events = events.extended(Events(*columns_of(live))[live.role == queries.COUNTED])
    sent = live[live.role == queries.COUNTING_REVIEW]
    outcome = contest(reviews, sent, dated)
    reviews = reviews[~outcome.contested].extended(outcome.reviews)
    written = sent[outcome.won & np.isin(sent.number, list(texts))]
    # DATA's text stays for as long as its rating does, unless the review that counts has its own.
    old = dataset.texts
    if len(old):
        keys = pair_keys(old.user, old.restaurant)
        unchanged = _same_rating(keys, dataset.reviews, reviews)
        old = old[unchanged & ~np.isin(keys, written.pair_keys())]
    all_texts = ReviewTexts(
        old.texts + [texts[number] for number in written.number.tolist()],
        np.append(old.user, written.user),
        np.append(old.restaurant, written.restaurant),
    )
    events = events if events.say_more_than(reviews) else reviews
    return replace(dataset, events=events, reviews=reviews, texts=all_texts)


def _same_rating(keys: NDArray[np.int64], before: Reviews, after: Reviews) -> Mask:
    """Marks the pairs that have a review after as before, with the same rating or lack of one."""
    old, new = (
        pd.Series(np.fmax(each.rating, -np.inf), each.pair_keys()).reindex(keys) for each in (before, after)
    )
    return np.asarray(old == new)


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
        old.paths + home.photos.upload_paths([photo.digest for photo in live]),
        np.append(old.restaurant, restaurant),
        np.append(old.user, np.array([user_rows.get(photo.user_key, -1) for photo in live], np.int32)),
    )
