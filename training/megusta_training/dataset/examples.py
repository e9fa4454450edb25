"""Defines the examples that the networks learn from, and builds the pointwise ones, which predict a like."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.data.dataset import RatingScale, Reviews, is_like
from megusta_training.dataset.training_set import FittedStages

CHUNK = 200  # lists
PAIRS_A_ROW = 8  # a user's rated restaurants share the work on their history


@dataclass(frozen=True)
class Examples:
    """Holds a network's inputs and targets for N lists of K restaurants. A rated pair is a list of one."""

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
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def of(cls, stages: FittedStages, query: Query, restaurants: Rows, target: Floats) -> Self:
        """Computes the signals of a query of N people for [N, K] restaurants."""
        features = stages.features
        signals = np.empty((*restaurants.shape, len(features.columns)), np.float16)
        for rows, chunk in query.chunks(CHUNK):
            signals[rows] = features.score(chunk, restaurants[rows])
        photo = features.catalogue.photo_features[restaurants, : stages.photo_width].astype(np.float16)
        reviewed = np.where(stages.interactions.counts[restaurants] > 0, restaurants, -1)
        return cls(signals, query.users, reviewed, photo, target)


def pointwise_examples(
    stages: FittedStages, test: Histories, limit: int, rng: np.random.Generator
) -> Examples:
    """Returns one example for each rating in `test`, or about `limit` by sampling users. A like is 1."""
    entries = np.flatnonzero(~np.isnan(test.centred_rating))
    entries = entries[rng.random(len(test))[test.owner[entries]] * len(entries) < limit]
    owner = test.owner[entries]
    slot = (np.arange(len(entries)) - np.searchsorted(owner, owner)) % PAIRS_A_ROW
    row = np.cumsum(slot == 0) - 1
    restaurants = np.zeros((int((slot == 0).sum()), PAIRS_A_ROW), np.int32)
    restaurants[row, slot] = test.restaurant[entries]
    query = Query.of_users(stages.interactions.histories, owner[slot == 0])
    rows = Examples.of(stages, query, restaurants, np.zeros(0, np.float32))
    cell = (row[:, None], slot[:, None])
    liked = is_like(test.centred_rating[entries, None]).astype(np.float32)
    return Examples(rows.signals[cell], rows.user[row], rows.restaurant[cell], rows.photo[cell], liked)


def photo_conditioned_examples(
    stages: FittedStages, reviews: Reviews, scale: RatingScale, photo_features: Floats
) -> Examples:
    """Returns one example for each rated review, with its restaurant seen in a photo of [reviews, width]."""
    liked = is_like(scale.centred(reviews.rating)[:, None]).astype(np.float32)
    query = Query.of_users(stages.interactions.histories, reviews.user, photo_features)
    pairs = Examples.of(stages, query, reviews.restaurant[:, None], liked)
    # An empty query has no chunks, and its examples still need their width.
    chunks = list(query.chunks(CHUNK)) or [(np.arange(0), query)]
    signals = [
        stages.features.given_photo(chunk, pairs.signals[rows].astype(np.float32))[1]
        for rows, chunk in chunks
    ]
    photo = photo_features[:, None, : stages.photo_width]
    return replace(pairs, signals=np.concatenate(signals, dtype=np.float16), photo=photo.astype(np.float16))
