"""Trains the autoencoder to reconstruct photos from their codes. It uses no labels."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.core.arrays import Rows
from megusta_training.backend import (
    device_name,
    device_scope,
    keras,
    mixed_precision,
    on_gpu,
    seed_everything,
)
from megusta_training.batches import Batches
from megusta_training.encoders import AUTOENCODER
from megusta_training.encoders.autoencoder import SIDE, Autoencoder
from megusta_training.encoders.export import export
from megusta_training.encoders.learned import load_weights, save_weights
from megusta_training.finetuning import training_loop
from megusta_training.finetuning.disk_array import read_pictures
from megusta_training.finetuning.settings import AutoencoderSettings, batch_size

VALIDATION_EVERY = 10  # one photo in so many
SHORTEST_EPOCH = 300  # photos; fewer are repeated, up to `MOST_REPEATS` times
MOST_REPEATS = 5


def train_autoencoder(
    paths: Sequence[Path], settings: AutoencoderSettings, seed: int, folder: Path, checkpoint: Path | None
) -> list[float]:
    """Trains an autoencoder on the photos, and exports its encoder half to `folder`.

    Returns the mean squared error on the validation photos, before the first epoch and after each.
    """
    pictures, _ = read_pictures(paths, SIDE, folder)
    if not len(pictures):
        raise MegustaError("The autoencoder has nothing to learn from, as no photo could be read.")
    log.info("Training the autoencoder on %s: %s photos", device_name(), f"{len(pictures):,}")
    seed_everything(seed)
    rows = np.random.default_rng(seed).permutation(len(pictures))
    validation, train = np.split(rows, [len(rows) // VALIDATION_EVERY])
    repeats = min(math.ceil(SHORTEST_EPOCH / len(train)), MOST_REPEATS)

    def load(rows: Rows) -> tuple[Any, Any]:
        batch = pictures[rows].astype(np.float32)
        return batch, batch

    def squared_error(true: Any, reconstructed: Any) -> Any:
        return keras.ops.mean(keras.ops.square((true - reconstructed) / 255), axis=(1, 2, 3))

    batch = batch_size(settings, len(train))
    batches = Batches(train.repeat(repeats), batch, load)
    held_out = Batches(validation if len(validation) else train, batch, load)
    with device_scope():
        model = Autoencoder.of(settings.code).whole
        with mixed_precision(model, on_gpu()):
            model.compile(
                training_loop.optimizer(keras.optimizers.Adam, settings.learning_rate), squared_error
            )
            schedule = training_loop.Schedule("The autoencoder", settings.epochs, seed, checkpoint)
            losses = training_loop.fit(model, batches, lambda: model.evaluate(held_out, verbose=0), schedule)
    save_weights(model, folder)

    def trained_encoder() -> Any:
        autoencoder = Autoencoder.of(settings.code)
        load_weights(autoencoder.whole, folder)
        return autoencoder.encoder

    export(trained_encoder, AUTOENCODER, folder, learned=True)
    return losses
