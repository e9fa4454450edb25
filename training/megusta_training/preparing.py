"""A data set made ready to learn from, as some settings would have it."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from megusta_embeddings.cache import Embedded, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.home import Home
from megusta_training.augmentation import Copies
from megusta_training.encoders import AUTOENCODER, exported
from megusta_training.finetuning import encoder_cache
from megusta_training.learning import Split
from megusta_training.material import Material
from megusta_training.settings import Settings


@dataclass(frozen=True)
class Prepared:
    material: Material  # its data set has only the photos that could be read
    embedded: Embedded | None
    encoder: Encoder | None

    @classmethod
    def of(cls, dataset: Dataset, home: Home, settings: Settings, split: Split | None = None) -> Self:
        """`split` is the one that the material will be learned on, where that is not its own."""
        if not settings.use_photos or not len(dataset.photos):
            if settings.fine_tune:
                log.warning("Nothing to fine-tune: this training has no photos.")
            return cls.by(None, dataset, home, settings)
        if settings.encoder == AUTOENCODER:
            with encoder_cache.autoencoder(dataset.photos.paths, home, settings) as encoder:
                return cls.by(encoder, dataset, home, settings)
        frozen = cls.by(exported(settings.encoder), dataset, home, settings)
        return frozen._fine_tuned(home, split or Split.of(frozen.material)) if settings.fine_tune else frozen

    @classmethod
    def by(cls, encoder: Encoder | None, dataset: Dataset, home: Home, settings: Settings) -> Self:
        """With an encoder as it is."""
        if encoder is None:
            return cls(Material.of(without_photos(dataset), np.zeros((0, 0)), settings), None, None)
        embedded = embed_photos(dataset.photos.paths, encoder, home.vector_cache)
        dataset = replace(dataset, photos=dataset.photos[embedded.readable])
        copies = Copies.of(dataset, encoder, settings)
        return cls(Material.of(dataset, embedded.vectors, settings, copies), embedded, encoder)

    @property
    def fingerprint(self) -> str:
        """Of the data."""
        dataset, photos = self.material.dataset, self.embedded.digests if self.embedded else []
        digest = hashlib.sha256(
            msgspec.json.encode([dataset.user_ids, dataset.restaurants, dataset.scale, photos])
        )
        for column in (*vars(dataset.reviews).values(), dataset.photos.place, dataset.photos.user):
            digest.update(column.tobytes())
        return digest.hexdigest()

    def shuffled(self) -> Material:
        """With the photos' vectors dealt out at random. So are those of the altered copies."""
        assert self.embedded
        material, rng = self.material, np.random.default_rng(self.material.settings.seed)
        copies = material.copies and replace(
            material.copies, vectors=rng.permutation(material.copies.vectors)
        )
        return Material.of(
            material.dataset, rng.permutation(self.embedded.vectors), material.settings, copies
        )

    def _fine_tuned(self, home: Home, split: Split) -> Self:
        material = self.material
        assert self.encoder and self.embedded
        with encoder_cache.fine_tuned_encoder(
            self.encoder, material, self.fingerprint, split.held_out.known, home
        ) as encoder:
            embedded = embed_photos(material.dataset.photos.paths, encoder, home.vector_cache)
        if embedded.digests != self.embedded.digests:
            raise MegustaError("Some photos changed during the training. Train again.")
        tuned = replace(material, photo_looks=material.looks(embedded.vectors), before_fine_tuning=material)
        return type(self)(tuned, embedded, encoder)


def without_photos(dataset: Dataset) -> Dataset:
    return replace(dataset, photos=dataset.photos[np.arange(0)])
