"""Caches trained encoders in HOME, so that the same data and settings never train one twice."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from megusta_common.errors import MegustaError
from megusta_common.files import flush
from megusta_common.progress import log
from megusta_embeddings.cache import digest
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_embeddings.encoder import Encoder
from megusta_recommender.core.arrays import Mask
from megusta_recommender.registry.encoder_cache import CHECKPOINT, ENCODER, EncoderCache
from megusta_recommender.registry.home import Home
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.encoders import RECIPE
from megusta_training.encoders.learned import TrainingLog
from megusta_training.finetuning.dataset import FEWEST_PHOTOS, FinetuningData
from megusta_training.finetuning.settings import batch_size, photo_limit
from megusta_training.settings import Settings

IDLE_ENTRIES = 3  # kept between prunings: a training's own, its rival's and an evaluation's
TOO_FEW = f"fine-tuning needs {FEWEST_PHOTOS} photos with ratings, of more than one place or review"

# Takes the folder to export to and the checkpoint's file, and returns the validation losses.
Trainer = Callable[[Path, Path], list[float]]


@contextmanager
def autoencoder(paths: Sequence[Path], home: Home, settings: Settings) -> Iterator[Encoder]:
    """Yields the autoencoder for these photos, and trains it first if it is not in the cache."""
    by_content = {}
    for path in paths:
        with suppress(PhotoError):  # it is named when the photos are embedded
            by_content[digest(read_photo(path))] = path
    most = photo_limit(settings.autoencoder)
    sample = sorted(by_content)[:most]
    batch = batch_size(settings.autoencoder, len(sample))
    chosen = msgspec.structs.replace(settings.autoencoder, batch=batch, most_photos=most)

    def trainer(folder: Path, checkpoint: Path) -> list[float]:
        from megusta_training.finetuning.autoencoder import train_autoencoder

        photos = [by_content[each] for each in sample]
        return train_autoencoder(photos, chosen, settings.seed, folder, checkpoint)

    with _cached_encoder(home, [sample, chosen, settings.seed], trainer) as encoder:
        yield encoder


@contextmanager
def fine_tuned_encoder(
    pretrained: Encoder, training_set: TrainingSet, fingerprint: str, train: Mask, home: Home
) -> Iterator[Encoder]:
    """Yields the encoder as fine-tuned on the reviews that `train` marks, and on no others.

    `fingerprint` identifies the data. Where fine-tuning does not help, the pretrained weights are kept.
    """

    def trainer(folder: Path, checkpoint: Path) -> list[float]:
        losses = []
        if examples := FinetuningData.of(training_set, train):
            from megusta_training.finetuning.end_to_end import fine_tune

            losses = fine_tune(training_set, train, examples, folder, checkpoint)
        if not any(folder.iterdir()):
            reason = "no epoch did better on photos held back" if losses else TOO_FEW
            log.warning("%s keeps its pretrained weights: %s.", pretrained.name, reason)
            pretrained.copy_to(folder)
        return losses

    inputs = [pretrained.key, fingerprint, train.tobytes(), training_set.settings]
    with _cached_encoder(home, inputs, trainer) as encoder:
        yield encoder


@contextmanager
def _cached_encoder(home: Home, inputs: list[Any], trainer: Trainer) -> Iterator[Encoder]:
    """Yields the encoder filed under `inputs`, which must be all that the result depends on.

    Embed within the block, where no other process can clear the encoder away.
    """
    key = hashlib.sha256(msgspec.json.encode([RECIPE, *inputs])).hexdigest()[:32]
    encoder_cache = EncoderCache(home.path)
    with encoder_cache.locked_entry(key) as entry:
        if not (entry / ENCODER).exists():
            encoder_cache.clear(home.readable_versions(), IDLE_ENTRIES)
            draft = entry / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            if earlier := _find_in_versions(home, key):
                earlier.copy_to(draft)
            else:
                TrainingLog(key, trainer(draft, entry / CHECKPOINT)).write(draft)
            for file in draft.iterdir():
                flush(file)
            draft.rename(entry / ENCODER)
            for checkpoint in entry.glob(f"{CHECKPOINT}*"):
                checkpoint.unlink()
        yield Encoder(entry / ENCODER)


def _find_in_versions(home: Home, key: str) -> Encoder | None:
    for name in home.names():
        with suppress(MegustaError, ValueError):  # a damaged one is of no use
            training_log = TrainingLog.read(home.folder(name) / ENCODER)
            if training_log and training_log.key == key:
                encoder = home.version(name).encoder
                log.info(
                    "The encoder of %s learned from the same data and settings, and is used again.", name
                )
                return encoder
    return None
