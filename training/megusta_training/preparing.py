"""A data set made ready to learn from, as some settings would have it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from megusta_embeddings.cache import Embedded, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.home import Home
from megusta_training.augmentation import Copies
from megusta_training.encoders import exported
from megusta_training.material import Material
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Prepared:
    material: Material  # its data set has only the photos that could be read
    embedded: Embedded | None
    encoder: Encoder | None

    @classmethod
    def of(cls, dataset: Dataset, home: Home, settings: Settings) -> Self:
        if not settings.use_photos or not len(dataset.photos):
            return cls(Material.of(without_photos(dataset), np.zeros((0, 0)), settings), None, None)
        encoder = exported(settings.encoder)
        embedded = embed_photos(dataset.photos.paths, encoder, home.vector_cache)
        dataset = replace(dataset, photos=dataset.photos[embedded.readable])
        copies = Copies.of(dataset, encoder, settings)
        return cls(Material.of(dataset, embedded.vectors, settings, copies), embedded, encoder)


def without_photos(dataset: Dataset) -> Dataset:
    return replace(dataset, photos=dataset.photos[np.arange(0)])
