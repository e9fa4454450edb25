"""What the network learns from: signals fitted on some reviews, scored on others."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.data.dataset import Reviews, is_like
from megusta_training.dataset.training_set import FittedStages, TrainingSet

LIKE, RELEVANCE, LIKE_GIVEN_PHOTO = "like", "relevance", "like, given a photo"  # the outputs
CHUNK = 200  # lists
PAIRS_A_ROW = 8  # a user's rated restaurants share the work on their history


@dataclass(frozen=True)
class Examples:
    """N lists of K restaurants. A rated pair is a list of one."""

    signals: NDArray[np.float16]  # [N, K, columns]
    user: Rows  # [N], -1 for someone with no history
    restaurant: Rows  # [N, K], -1 for a restaurant with no review
    photo: NDArray[np.float16]  # [N, K, width]
    target: Floats  # [N, K, ...], as the output's loss reads it

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def scored(cls, fitted: FittedStages, users: Rows, restaurants: Rows, target: Floats) -> Self:
        features, query = fitted.features, Query.of_users(fitted.interactions.histories, users)
        signals = np.empty((*restaurants.shape, len(features.columns)), np.float16)
        for rows, some in query.chunks(CHUNK):
            signals[rows] = features.score(some, restaurants[rows])
        return cls(
            signals,
            query.users,
            np.where(fitted.interactions.counts[restaurants] > 0, restaurants, -1),
            features.catalogue.photo_features[restaurants, : fitted.photo_width].astype(np.float16),
            target,
        )


def rated_pairs(fitted: FittedStages, asked: Histories, most: int, rng: np.random.Generator) -> Examples:
    """One example for each rating asked, or a sample of about `most`. The target is 1 for a like."""
    entries = np.flatnonzero(~np.isnan(asked.centred_rating))
    entries = entries[rng.random(len(asked))[asked.owner[entries]] * len(entries) < most]
    owner = asked.owner[entries]
    slot = (np.arange(len(entries)) - np.searchsorted(owner, owner)) % PAIRS_A_ROW
    row = np.cumsum(slot == 0) - 1
    restaurants = np.zeros((int((slot == 0).sum()), PAIRS_A_ROW), np.int32)
    restaurants[row, slot] = asked.restaurant[entries]
    rows = Examples.scored(fitted, owner[slot == 0], restaurants, np.zeros(0, np.float32))
    cell = (row[:, None], slot[:, None])
    liked = is_like(asked.centred_rating[entries, None]).astype(np.float32)
    return Examples(rows.signals[cell], rows.user[row], rows.restaurant[cell], rows.photo[cell], liked)


def photo_pairs(
    training_set: TrainingSet,
    fitted: FittedStages,
    asked: Mask,
    most: int,
    rng: np.random.Generator,
    with_copies: bool,
) -> Examples:
    """One example for each photo of a rated review asked, or a sample of `most`: its restaurant as
    seen in it.
    """
    rows, photo_features = training_set.review_photos(asked, with_copies)
    kept = np.sort(rng.permutation(len(rows))[:most])
    return pairs_given_photo(
        training_set, fitted, training_set.dataset.reviews[rows[kept]], photo_features[kept]
    )


def pairs_given_photo(
    training_set: TrainingSet, fitted: FittedStages, reviews: Reviews, photo_features: Floats
) -> Examples:
    """One example for each of the rated `reviews`, its restaurant seen in a photo of that look."""
    liked = is_like(training_set.dataset.scale.centred(reviews.rating)[:, None]).astype(np.float32)
    pairs = Examples.scored(fitted, reviews.user, reviews.restaurant[:, None], liked)
    query = Query.of_users(fitted.interactions.histories, reviews.user, photo_features)
    # An empty query has no chunks, and its examples still need their width.
    chunks = list(query.chunks(CHUNK)) or [(np.arange(0), query)]
    signals = [
        fitted.features.given_photo(some, pairs.signals[rows].astype(np.float32))[1] for rows, some in chunks
    ]
    photo = photo_features[:, None, : fitted.photo_width]
    return replace(pairs, signals=np.concatenate(signals, dtype=np.float16), photo=photo.astype(np.float16))
