"""What a CNN is fine-tuned on: which photos, and for each the ratings that it should help to predict."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_training.augmentation import to_copy
from megusta_training.material import Material

MOST_RATINGS = 32  # of one photo
HELD_BACK = 0.2
FEWEST_PHOTOS = 10


@dataclass(frozen=True)
class Syllabus:
    """A picture is a photo or an altered copy of one. A pair is a picture and a rated review."""

    photo: Rows  # by picture
    is_copy: Mask  # by picture
    held_back: Mask  # by picture: these stop the training, and are never copied
    picture: Rows  # by pair, ascending
    review: Rows  # by pair

    @classmethod
    def of(cls, material: Material, known: Mask) -> Self | None:
        """From the reviews `known` alone. None if they leave too little to learn from."""
        settings, photos = material.settings, material.dataset.photos
        rng = np.random.default_rng(settings.seed)
        pairs = _pairs(material, known, rng).sample(frac=1, random_state=rng)
        chosen = np.sort(rng.permutation(pairs.photo.unique())[: settings.tuning.most_photos])
        pairs = pairs[pairs.photo.isin(chosen)].groupby("photo").head(MOST_RATINGS).sort_values("photo")
        # Photos that share their ratings stay together: a review's, or else a place's.
        review = material.photo_review[chosen]
        owners, owner = np.unique(
            np.where(review >= 0, review, -1 - photos.place[chosen]), return_inverse=True
        )
        held_back = (rng.permutation(len(owners)) < HELD_BACK * len(owners))[owner]
        if len(chosen) < FEWEST_PHOTOS or held_back.all():
            return None
        picture = np.searchsorted(chosen, pairs.photo)
        plain = cls(chosen, np.zeros(len(chosen), bool), held_back, picture, pairs.review.to_numpy())
        known_only = replace(material.dataset, reviews=material.dataset.reviews[known])
        copied = to_copy(known_only, settings)
        return plain._with_copies(np.searchsorted(chosen, copied[np.isin(copied, chosen[~held_back])]))

    def _with_copies(self, originals: Rows) -> Self:
        """Only review photos are copied, and each of those is in one pair."""
        return type(self)(
            np.append(self.photo, self.photo[originals]),
            np.append(self.is_copy, np.ones(len(originals), bool)),
            np.append(self.held_back, np.zeros(len(originals), bool)),
            np.append(self.picture, len(self.photo) + np.arange(len(originals))),
            np.append(self.review, self.review[np.searchsorted(self.picture, originals)]),
        )

    def slots(self) -> tuple[Rows, Floats]:
        """[pictures, most pairs of any]: each one's pairs, repeated to fill its row, and their weights.

        Weights undo the repeats, so that every pair counts the same.
        """
        counts = np.bincount(self.picture)
        pairs = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max()) % counts[:, None]
        weights = 1 / np.bincount(pairs.ravel())[pairs]
        return pairs, (weights / weights.mean()).astype(np.float32)


def _pairs(material: Material, known: Mask, rng: np.random.Generator) -> pd.DataFrame:
    """Each rated review with each of its own photos, or else with one of its place's."""
    reviews, photos, came_with = material.dataset.reviews, material.dataset.photos, material.photo_review
    rated = known & ~np.isnan(reviews.rating)
    own = np.flatnonzero(np.append(rated, False)[came_with])
    of_places = np.flatnonzero(came_with < 0)
    of_places = of_places[np.argsort(photos.place[of_places], kind="stable")]
    counts = np.bincount(photos.place[of_places], minlength=len(material.dataset.restaurants))
    bare = np.setdiff1d(np.flatnonzero(rated & (counts[reviews.place] > 0)), came_with[own])
    place = reviews.place[bare]
    lent = of_places[(np.cumsum(counts) - counts)[place] + rng.integers(counts[place])]
    return pd.DataFrame({"photo": np.append(own, lent), "review": np.append(came_with[own], bare)})
