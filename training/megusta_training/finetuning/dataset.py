"""Chooses the fine-tuning data: which photos, and for each the ratings that it should help to predict."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_training.dataset.augmentation import photos_to_augment
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.finetuning.settings import photo_limit

MOST_RATINGS = 32  # of one photo
VALIDATION_SHARE = 0.2
FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class FinetuningData:
    """Lists the pictures and pairs to fine-tune on.

    A picture is a photo or an augmented copy of one. A pair is a picture and a rated review.
    """

    photo: Rows  # by picture
    is_copy: Mask  # by picture
    is_validation: Mask  # by picture; these are for early stopping, and are never copied
    picture: Rows  # by pair, in ascending order
    review: Rows  # by pair

    @classmethod
    def of(cls, training_set: TrainingSet, train: Mask) -> Self | None:
        """Samples the data from the reviews that `train` marks. Returns None if they leave too little."""
        settings, photos = training_set.settings, training_set.dataset.photos
        rng = np.random.default_rng(settings.seed)
        pairs = _pairs(training_set, train, rng).sample(frac=1, random_state=rng)
        sample = np.sort(rng.permutation(pairs.photo.unique())[: photo_limit(settings.tuning)])
        pairs = pairs[pairs.photo.isin(sample)].groupby("photo").head(MOST_RATINGS).sort_values("photo")
        # Photos that share their ratings stay together: a review's, or else a restaurant's.
        review = training_set.photo_review[sample]
        group = np.where(review >= 0, review, -1 - photos.restaurant[sample])
        owners, owner = np.unique(group, return_inverse=True)
        is_validation = (rng.permutation(len(owners)) < VALIDATION_SHARE * len(owners))[owner]
        if len(sample) < FEWEST_PHOTOS or is_validation.all():
            return None
        picture = np.searchsorted(sample, pairs.photo)
        originals = cls(sample, np.zeros(len(sample), bool), is_validation, picture, pairs.review.to_numpy())
        train_dataset = replace(training_set.dataset, reviews=training_set.dataset.reviews[train])
        copied = photos_to_augment(train_dataset, settings)
        copied = copied[np.isin(copied, sample[~is_validation])]
        return originals._with_copies(np.searchsorted(sample, copied))

    def _with_copies(self, originals: Rows) -> Self:
        """Adds a copy of each of these pictures. Only review photos are copied, so each is in one pair."""
        return type(self)(
            np.append(self.photo, self.photo[originals]),
            np.append(self.is_copy, np.ones(len(originals), bool)),
            np.append(self.is_validation, np.zeros(len(originals), bool)),
            np.append(self.picture, len(self.photo) + np.arange(len(originals))),
            np.append(self.review, self.review[np.searchsorted(self.picture, originals)]),
        )

    def slots(self) -> tuple[Rows, Floats]:
        """Returns each picture's pairs, repeated to fill a row, and their weights: [pictures, slots] both.

        The weights undo the repeats, so that every pair counts the same.
        """
        counts = np.bincount(self.picture)
        pairs = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max()) % counts[:, None]
        weights = 1 / np.bincount(pairs.ravel())[pairs]
        return pairs, (weights / weights.mean()).astype(np.float32)


def _pairs(training_set: TrainingSet, train: Mask, rng: np.random.Generator) -> pd.DataFrame:
    """Pairs each rated review with each of its own photos, or else with one of its restaurant's."""
    dataset, photo_review = training_set.dataset, training_set.photo_review
    reviews, photos = dataset.reviews, dataset.photos
    rated = train & ~np.isnan(reviews.rating)
    own = np.flatnonzero(np.append(rated, False)[photo_review])
    restaurant_photos = np.flatnonzero(photo_review < 0)
    restaurant_photos = restaurant_photos[np.argsort(photos.restaurant[restaurant_photos], kind="stable")]
    counts = np.bincount(photos.restaurant[restaurant_photos], minlength=len(dataset.restaurants))
    bare = np.setdiff1d(np.flatnonzero(rated & (counts[reviews.restaurant] > 0)), photo_review[own])
    restaurant = reviews.restaurant[bare]
    borrowed = restaurant_photos[(np.cumsum(counts) - counts)[restaurant] + rng.integers(counts[restaurant])]
    return pd.DataFrame({"photo": np.append(own, borrowed), "review": np.append(photo_review[own], bare)})
