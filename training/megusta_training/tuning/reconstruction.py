"""Trains the autoencoder to rebuild photos from their codes. It is shown no label."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.model.arrays import Rows
from megusta_training.backend import device, every_device, keras, mixed_precision, on_gpu, seed_everything
from megusta_training.batches import Batches
from megusta_training.encoders import AUTOENCODER
from megusta_training.encoders.autoencoder import SIDE, Autoencoder
from megusta_training.encoders.export import export
from megusta_training.encoders.learned import save_weights, with_weights
from megusta_training.tuning import epochs
from megusta_training.tuning.settings import AutoencoderSettings
from megusta_training.tuning.spool import spooled_pictures

HELD_OUT = 10  # one photo in so many
SHORTEST_EPOCH = 300  # photos. Where there are fewer they come round again, up to `MOST_ROUNDS` times.
MOST_ROUNDS = 5


def train_autoencoder(
    paths: Sequence[Path], settings: AutoencoderSettings, seed: int, folder: Path, checkpoint: Path | None
) -> list[float]:
    """Exports its encoder half to `folder`. Returns the mean squared error on held-out photos, by epoch."""
    pictures, _ = spooled_pictures(paths, SIDE, folder)
    if not len(pictures):
        raise MegustaError("The autoencoder has nothing to learn from, as no photo could be read.")
    log.info("Training the autoencoder on %s: %s photos", device(), f"{len(pictures):,}")
    seed_everything(seed)
    rows = np.random.default_rng(seed).permutation(len(pictures))
    asked, taught = np.split(rows, [len(rows) // HELD_OUT])
    rounds = min(math.ceil(SHORTEST_EPOCH / len(taught)), MOST_ROUNDS)

    def pairs(some: Rows) -> tuple[Any, Any]:
        batch = pictures[some].astype(np.float32)
        return batch, batch

    def error(true: Any, rebuilt: Any) -> Any:
        return keras.ops.mean(keras.ops.square((true - rebuilt) / 255), axis=(1, 2, 3))

    held_out = Batches(asked if len(asked) else taught, settings.batch, pairs)
    with every_device():
        model = Autoencoder.of(settings.code).whole
        with mixed_precision(model, on_gpu()):
            model.compile(epochs.optimizer(keras.optimizers.Adam, settings.learning_rate), error)
            course = epochs.Course(
                "The autoencoder",
                lambda rng: Batches(rng.permutation(taught.repeat(rounds)), settings.batch, pairs),
                lambda: model.evaluate(held_out, verbose=0),
                settings.epochs,
                seed,
                checkpoint,
            )
            losses = epochs.run(model, course)
    save_weights(model, folder)
    plain = Autoencoder.of(settings.code)  # on one device and in float32, whatever trained it
    with_weights(plain.whole, folder)
    export(plain.encoder, AUTOENCODER, folder, learned=True)
    return losses
