"""Augments review photos: those of no class (Blanco Mallo's C1), of the rarer one (C2) or of both (C3).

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
from megusta_common.threads import thread_map
from megusta_embeddings.cache import THREADS
from megusta_embeddings.decoding import read_photo
from megusta_embeddings.encoder import Encoder
from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.data.dataset import Dataset, is_dislike, is_like, pair_keys
from megusta_training.settings import Settings

MOST_ROTATION = math.radians(15)
MOST_ZOOM = 1.25


def random_affine(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Rotates, flips, zooms and shifts at random, within the frame, so that no blank corner gives it away."""
    size, angle = np.array(image.size), rng.uniform(-MOST_ROTATION, MOST_ROTATION)
    linear = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear[:, 0] *= rng.choice([-1, 1])
    linear *= (size / (np.abs(linear) @ size)).min() / rng.uniform(1, MOST_ZOOM)
    margin = (size - np.abs(linear) @ size) / 2
    origin = size / 2 + rng.uniform(-1, 1, 2) * margin - linear @ size / 2
    matrix = np.column_stack([linear, origin]).ravel().tolist()
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)


def review_of_photos(dataset: Dataset) -> Rows:
    """Returns the row of the review that each photo came with, or -1."""
    reviews, photos = dataset.reviews, dataset.photos
    if not (photos.user >= 0).any():
        return np.full(len(photos), -1)
    keys, photo_keys = reviews.pair_keys(), pair_keys(photos.user, photos.restaurant)
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, photo_keys, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == photo_keys, found, -1)


def rating_of_photos(dataset: Dataset) -> Floats:
    """Returns the centred rating that each photo came with, or NaN."""
    return dataset.scale.centred(np.append(dataset.reviews.rating, np.nan)[review_of_photos(dataset)])


def photos_to_augment(dataset: Dataset, settings: Settings) -> Rows:
    """Returns the photos of the classes that `augment` names, each once for every copy that it gets."""
    centred_rating = rating_of_photos(dataset)
    liked, disliked = is_like(centred_rating), is_dislike(centred_rating)
    minority = min(disliked, liked, key=np.count_nonzero)
    selected = {"none": liked & disliked, "minority": minority, "both": liked | disliked}[settings.augment]
    return np.flatnonzero(selected).repeat(settings.copies)


@dataclass(frozen=True)
class AugmentedPhotos:
    """Holds the vectors of altered copies of review photos."""

    photo: Rows  # [copies]: which of the data set's photos each was made from
    vectors: NDArray[np.float16]  # [copies, width]

    @classmethod
    def of(cls, dataset: Dataset, encoder: Encoder, settings: Settings) -> Self | None:
        """Makes and embeds the copies. Returns None if no photo gets one."""
        if not len(photos := photos_to_augment(dataset, settings)):
            if settings.augment != "none":
                log.warning("Nothing to augment: no photo came with a rated review of that class.")
            return None

        def make_copy(number: int) -> NDArray[np.uint8]:
            image = Image.fromarray(encoder.spec.pixels(read_photo(dataset.photos.paths[photos[number]])))
            return np.asarray(random_affine(image, np.random.default_rng([settings.seed, number])))

        def embed_copies(numbers: range) -> NDArray[np.float16]:
            return np.array(encoder.embed_pictures([make_copy(number) for number in numbers]), np.float16)

        batches = [range(len(photos))[at : at + encoder.batch] for at in range(0, len(photos), encoder.batch)]
        vectors = track(thread_map(embed_copies, batches, THREADS), "Embedding altered copies", len(batches))
        return cls(photos, np.concatenate(list(vectors)))
