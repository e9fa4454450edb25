"""Altered copies of review photos: of no class (the thesis' C1), the rarer one (C2) or both (C3).

A copy only ever becomes a training example, in the fold of its review. Nothing is stopped, calibrated or
reported on copies, or a network could score by telling them from photographs.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from megusta_common.progress import log, track
from megusta_common.threads import in_threads
from megusta_embeddings.cache import THREADS
from megusta_embeddings.decoding import read_photo
from megusta_embeddings.encoder import Encoder
from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.data.dataset import Dataset, is_dislike, is_like, pair_keys
from megusta_training.settings import Settings

MOST_TURN = math.radians(15)
MOST_ZOOM = 1.25


def altered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Rotated, flipped, zoomed and shifted at random, within the frame: no blank corner gives it away."""
    size, angle = np.array(image.size), rng.uniform(-MOST_TURN, MOST_TURN)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    turn[:, 0] *= rng.choice([-1, 1])
    turn *= (size / (np.abs(turn) @ size)).min() / rng.uniform(1, MOST_ZOOM)
    room = (size - np.abs(turn) @ size) / 2
    origin = size / 2 + rng.uniform(-1, 1, 2) * room - turn @ size / 2
    matrix = np.column_stack([turn, origin]).ravel().tolist()
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)


def review_of_photos(dataset: Dataset) -> Rows:
    """The row of the review that each photo came with, or -1."""
    reviews, photos = dataset.reviews, dataset.photos
    if not (photos.user >= 0).any():
        return np.full(len(photos), -1)
    keys, wanted = (
        reviews.pair_keys(),
        pair_keys(photos.user, photos.restaurant),
    )
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)


def rating_of_photos(dataset: Dataset) -> Floats:
    """NaN for a photo that came with no rating."""
    return dataset.scale.centred(np.append(dataset.reviews.rating, np.nan)[review_of_photos(dataset)])


def to_copy(dataset: Dataset, settings: Settings) -> Rows:
    """Photo rows, each once for every copy that it gets."""
    centred_rating = rating_of_photos(dataset)
    liked, disliked = is_like(centred_rating), is_dislike(centred_rating)
    chosen = {
        "none": liked & disliked,
        "minority": min(disliked, liked, key=np.count_nonzero),
        "both": liked | disliked,
    }[settings.augment]
    return np.flatnonzero(chosen).repeat(settings.copies)


@dataclass(frozen=True)
class Copies:
    photo: Rows  # which of the data set's photos each was made from
    vectors: NDArray[np.float16]

    @classmethod
    def of(cls, dataset: Dataset, encoder: Encoder, settings: Settings) -> Self | None:
        if not len(photos := to_copy(dataset, settings)):
            if settings.augment != "none":
                log.warning("Nothing to augment: no photo came with a rated review of that class.")
            return None

        def vector(number: int) -> Floats:
            image = Image.fromarray(encoder.spec.pixels(read_photo(dataset.photos.paths[photos[number]])))
            copy = altered(image, np.random.default_rng([settings.seed, number]))
            return encoder.embed_picture(np.asarray(copy))

        made = track(in_threads(vector, range(len(photos)), THREADS), "Embedding altered copies", len(photos))
        return cls(photos, np.array([each.astype(np.float16) for each in made]))
