"""What the network learns from: signals fitted on some reviews, scored on others."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Reviews
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.shown import signals_when_shown
from megusta_training.material import Fitted, Material

LIKE, RELEVANCE, SHOWN = "like", "relevance", "like, given a photo"  # the outputs
CHUNK = 200  # lists
PAIRS_A_ROW = 8  # a user's rated places share the work on their history


@dataclass(frozen=True)
class Examples:
    """N lists of K places. A rated pair is a list of one."""

    signals: NDArray[np.float16]  # [N, K, columns]
    user: Rows  # [N], -1 for someone with no history
    place: Rows  # [N, K], -1 for a place with no review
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
    def scored(cls, fitted: Fitted, users: Rows, places: Rows, target: Floats) -> Self:
        panel, histories = fitted.panel, fitted.evidence.histories
        signals = np.empty((*places.shape, len(panel.columns)), np.float16)
        for part, some in histories.take(users).parts(CHUNK):
            signals[part] = panel.score(some, places[part])
        return cls(
            signals,
            np.where(histories.lengths[users] > 0, users, -1),
            np.where(fitted.evidence.counts[places] > 0, places, -1),
            panel.catalogue.look[places, : fitted.photo_width].astype(np.float16),
            target,
        )


def rated_pairs(fitted: Fitted, asked: Histories, most: int, rng: np.random.Generator) -> Examples:
    """One example for each rating asked, or a sample of about `most`. The target is 1 for a like."""
    entries = np.flatnonzero(~np.isnan(asked.grade))
    entries = entries[rng.random(len(asked))[asked.owner[entries]] * len(entries) < most]
    owner = asked.owner[entries]
    slot = (np.arange(len(entries)) - np.searchsorted(owner, owner)) % PAIRS_A_ROW
    row = np.cumsum(slot == 0) - 1
    places = np.zeros((int((slot == 0).sum()), PAIRS_A_ROW), np.int32)
    places[row, slot] = asked.place[entries]
    rows = Examples.scored(fitted, owner[slot == 0], places, np.zeros(0, np.float32))
    cell = (row[:, None], slot[:, None])
    liked = (asked.grade[entries, None] >= 0).astype(np.float32)
    return Examples(rows.signals[cell], rows.user[row], rows.place[cell], rows.photo[cell], liked)


def shown_pairs(
    material: Material, fitted: Fitted, asked: Mask, most: int, rng: np.random.Generator, with_copies: bool
) -> Examples:
    """One example for each photo of a rated review asked, or a sample of `most`: its place as seen in it."""
    rows, looks = material.review_photos(asked, with_copies)
    kept = np.sort(rng.permutation(len(rows))[:most])
    return pairs_when_shown(material, fitted, material.dataset.reviews[rows[kept]], looks[kept])


def pairs_when_shown(material: Material, fitted: Fitted, reviews: Reviews, looks: Floats) -> Examples:
    """One example for each of the rated `reviews`, its place seen in a photo of that look."""
    liked = (material.dataset.scale.grade(reviews.rating)[:, None] >= 0).astype(np.float32)
    pairs = Examples.scored(fitted, reviews.user, reviews.place[:, None], liked)
    histories = fitted.evidence.histories.take(reviews.user)
    return replace(
        pairs,
        signals=signals_when_shown(fitted.panel, histories, pairs.signals, looks).astype(np.float16),
        photo=looks[:, None, : fitted.photo_width].astype(np.float16),
    )
