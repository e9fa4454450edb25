"""Embeds a data set's photos with the encoder that the settings name, which it trains first if need be."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings.cache import EmbeddedPhotos, embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_training.dataset.augmentation import AugmentedPhotos
from megusta_training.dataset.splits import Split
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.encoders import AUTOENCODER, DEFAULT, exported
from megusta_training.encoders.gpu_encoder import accelerated
from megusta_training.finetuning import encoder_cache
from megusta_training.settings import Settings


def encoder_of(home: Home) -> str:
    """Names the encoder that HOME keeps: its current version's, else its latest, else the default."""
    versions = {version.name: version for version in home.readable_versions()}
    for name in home.current_name(), *reversed(versions):
        with suppress(MegustaError):  # a damaged version
            if name in versions and (encoder := versions[name].encoder):
                return encoder.name
    return DEFAULT


@dataclass(frozen=True)
class EmbeddedData:
    """Holds a training set, with the photos' vectors and their encoder. Without photos those two are None."""

    training_set: TrainingSet  # its data set has only the photos that could be read
    embedded: EmbeddedPhotos | None
    encoder: Encoder | None

    @classmethod
    def of(cls, dataset: Dataset, home: Home, settings: Settings, split: Split | None = None) -> Self:
        """Embeds as the settings say. Fine-tuning sees the training reviews of `split`, or of their own."""
        if not settings.use_photos or not len(dataset.photos):
            if settings.fine_tune:
                log.warning("Nothing to fine-tune: this training has no photos.")
            return cls.with_encoder(None, dataset, home, settings)
        if settings.encoder == AUTOENCODER:
            with encoder_cache.autoencoder(dataset.photos.paths, home, settings) as encoder:
                return cls.with_encoder(encoder, dataset, home, settings)
        frozen = cls.with_encoder(exported(settings.encoder), dataset, home, settings)
        if not settings.fine_tune:
            return frozen
        return frozen._fine_tune(home, split or Split.of(frozen.training_set))

    @classmethod
    def with_encoder(cls, encoder: Encoder | None, dataset: Dataset, home: Home, settings: Settings) -> Self:
        """Embeds with an encoder as it is, or leaves the photos out if there is none."""
        if encoder is None:
            return cls(TrainingSet.without_photos(dataset, settings), None, None)
        fastest = accelerated(encoder, len(dataset.photos))
        embedded = embed_photos(dataset.photos.paths, fastest, home.vector_cache)
        dataset = replace(dataset, photos=dataset.photos[embedded.readable])
        copies = AugmentedPhotos.of(dataset, fastest, settings)
        return cls(TrainingSet.of(dataset, embedded.vectors, settings, copies), embedded, encoder)

    def fingerprint(self) -> str:
        """Hashes the data, with each photo's content. The settings and the encoder play no part."""
        dataset, photos = self.training_set.dataset, self.embedded.digests if self.embedded else []
        description = msgspec.json.encode([dataset.user_ids, dataset.restaurants, dataset.scale, photos])
        digest = hashlib.sha256(description)
        for column in (*vars(dataset.events).values(), dataset.photos.restaurant, dataset.photos.user):
            digest.update(column.tobytes())
        return digest.hexdigest()

    def with_shuffled_photos(self) -> TrainingSet:
        """Returns the ablation's training set, in which the photos' vectors are permuted, copies' too."""
        assert self.embedded
        dataset, settings = self.training_set.dataset, self.training_set.settings
        rng, copies = np.random.default_rng(settings.seed), self.training_set.augmented
        copies = copies and replace(copies, vectors=rng.permutation(copies.vectors))
        return TrainingSet.of(dataset, rng.permutation(self.embedded.vectors), settings, copies)

    def _fine_tune(self, home: Home, split: Split) -> Self:
        assert self.encoder and self.embedded
        frozen, train = self.training_set, split.held_out.train
        with encoder_cache.fine_tuned_encoder(
            self.encoder, frozen, self.fingerprint(), train, home
        ) as encoder:
            paths = frozen.dataset.photos.paths
            embedded = embed_photos(paths, accelerated(encoder, len(paths)), home.vector_cache)
        if embedded.digests != self.embedded.digests:
            raise MegustaError("Some photos changed during the training. Train again.")
        features = frozen.photo_projection(embedded.vectors)
        return type(self)(
            replace(frozen, photo_features=features, before_fine_tuning=frozen), embedded, encoder
        )
