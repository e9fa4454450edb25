"""A data set made ready to learn from, as some settings would have it."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings.cache import Embedded, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_training.dataset.augmentation import Copies
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.encoders import AUTOENCODER, exported
from megusta_training.finetuning import encoder_cache
from megusta_training.ranker.training import Split
from megusta_training.settings import Settings


@dataclass(frozen=True)
class EmbeddedData:
    training_set: TrainingSet  # its data set has only the photos that could be read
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
        return (
            frozen._fine_tuned(home, split or Split.of(frozen.training_set)) if settings.fine_tune else frozen
        )

    @classmethod
    def by(cls, encoder: Encoder | None, dataset: Dataset, home: Home, settings: Settings) -> Self:
        """With an encoder as it is."""
        if encoder is None:
            return cls(TrainingSet.of(without_photos(dataset), np.zeros((0, 0)), settings), None, None)
        embedded = embed_photos(dataset.photos.paths, encoder, home.vector_cache)
        dataset = replace(dataset, photos=dataset.photos[embedded.readable])
        copies = Copies.of(dataset, encoder, settings)
        return cls(TrainingSet.of(dataset, embedded.vectors, settings, copies), embedded, encoder)

    @property
    def fingerprint(self) -> str:
        """Of the data."""
        dataset, photos = self.training_set.dataset, self.embedded.digests if self.embedded else []
        digest = hashlib.sha256(
            msgspec.json.encode([dataset.user_ids, dataset.restaurants, dataset.scale, photos])
        )
        for column in (*vars(dataset.reviews).values(), dataset.photos.restaurant, dataset.photos.user):
            digest.update(column.tobytes())
        return digest.hexdigest()

    def shuffled(self) -> TrainingSet:
        """With the photos' vectors dealt out at random. So are those of the altered copies."""
        assert self.embedded
        training_set, rng = self.training_set, np.random.default_rng(self.training_set.settings.seed)
        copies = training_set.copies and replace(
            training_set.copies, vectors=rng.permutation(training_set.copies.vectors)
        )
        return TrainingSet.of(
            training_set.dataset, rng.permutation(self.embedded.vectors), training_set.settings, copies
        )

    def _fine_tuned(self, home: Home, split: Split) -> Self:
        training_set = self.training_set
        assert self.encoder and self.embedded
        with encoder_cache.fine_tuned_encoder(
            self.encoder, training_set, self.fingerprint, split.held_out.known, home
        ) as encoder:
            embedded = embed_photos(training_set.dataset.photos.paths, encoder, home.vector_cache)
        if embedded.digests != self.embedded.digests:
            raise MegustaError("Some photos changed during the training. Train again.")
        tuned = replace(
            training_set,
            photo_features=training_set.photo_projection(embedded.vectors),
            before_fine_tuning=training_set,
        )
        return type(self)(tuned, embedded, encoder)


def without_photos(dataset: Dataset) -> Dataset:
    return replace(dataset, photos=dataset.photos[np.arange(0)])
