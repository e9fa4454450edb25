"""Summarises the data for the report: its statistics, and a few users' lists."""

import base64
from contextlib import suppress
from pathlib import Path

import numpy as np

from megusta_embeddings.decoding import PhotoError, read_photo, reencode
from megusta_recommender.core.arrays import Rows
from megusta_recommender.data.dataset import Dataset, Restaurant, is_dislike, is_like
from megusta_training.evaluation.holdout import TestSet
from megusta_training.evaluation.metrics import share
from megusta_training.evaluation.report import Sample, SampleItem, Statistics

SAMPLES = 4
SAMPLE_LENGTH = 6
PHOTO_SIDE = 280
MOST_RATINGS = 20  # a finer scale is shown in this many steps


def statistics(dataset: Dataset, photos: int) -> Statistics:
    """Counts the data's reviews, users and restaurants, and how ratings and reviews are distributed."""
    reviews = dataset.reviews
    ratings, days = reviews.rating[~np.isnan(reviews.rating)], reviews.day[~np.isnan(reviews.day)]
    values, times = np.unique(ratings, return_counts=True)
    if len(values) > MOST_RATINGS:
        times, values = np.histogram(ratings, MOST_RATINGS)
    by_user, by_restaurant = (
        counts[counts > 0] for counts in map(np.bincount, (reviews.user, reviews.restaurant))
    )
    return Statistics(
        reviews=len(reviews),
        users=len(by_user),
        restaurants=len(dataset.restaurants),
        unreviewed_restaurants=len(dataset.restaurants) - len(by_restaurant),
        photos=photos,
        like_share=share(is_like(dataset.scale.centred(ratings))),
        dates=(date_of(days.min()), date_of(days.max())) if len(days) else None,
        ratings=[(float(f"{value:.4g}"), int(count)) for value, count in zip(values, times, strict=False)],
        users_by_reviews=np.bincount(np.log2(by_user).astype(int)).tolist(),
        restaurants_by_reviews=np.bincount(np.log2(by_restaurant).astype(int)).tolist(),
    )


def samples(test: TestSet, lists: Rows, today: Dataset) -> list[Sample]:
    """Returns the lists of a few random users. Users and photos that `today` no longer has are left out."""
    train, held_out, restaurants = test.train, test.reviews, test.train.restaurants
    present = set(today.user_ids)
    users = np.unique(held_out.user[test.relevant & test.listable & (test.history_length > 0)])
    users = np.random.default_rng(test.seed).permutation(users)
    # A restaurant's own photo comes last, and so wins over those of reviews.
    photos = today.photos[np.argsort(-today.photos.user, kind="stable")]
    paths = {
        today.restaurants[restaurant].restaurant_id: path
        for restaurant, path in zip(photos.restaurant, photos.paths, strict=True)
    }
    found = []
    for user in [user for user in users if train.user_ids[user] in present][:SAMPLES]:
        history = test.interactions.histories.take(np.array([user]))
        liked = history.restaurant[~is_dislike(history.centred_rating)][::-1][:SAMPLE_LENGTH]
        relevant = held_out.restaurant[test.relevant & (held_out.user == user)]
        items = [
            SampleItem(
                _name(restaurants[row]),
                restaurants[row].categories[:2],
                row in relevant,
                _photo(paths.get(test.restaurant_ids[row])),
            )
            for row in lists[np.searchsorted(test.users, user), :SAMPLE_LENGTH]
            if row >= 0
        ]
        found.append(Sample(len(history.restaurant), [_name(restaurants[row]) for row in liked], items))
    return found


def _name(restaurant: Restaurant) -> str:
    return restaurant.name or restaurant.restaurant_id


def date_of(day: float) -> str:
    """Returns the ISO date of a day counted from 1970."""
    return str(np.datetime64(int(day // 1), "D"))


def _photo(path: Path | None) -> str | None:
    if path:
        with suppress(PhotoError):
            jpeg = reencode(read_photo(path), PHOTO_SIDE)
            return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return None
