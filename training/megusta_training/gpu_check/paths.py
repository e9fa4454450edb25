"""Runs each path on fixed inputs, on whichever device the product would choose.

Each imports what it needs, so that a missing library skips only its own. Random numbers come from NumPy, as
PyTorch draws others on a GPU than on a CPU.
"""

import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from megusta_training import encoders
from megusta_training.backend import (
    device_scope,
    devices,
    keras,
    mixed_precision,
    on_gpu,
    seed_everything,
    to_numpy,
)
from megusta_training.batches import Batches
from megusta_training.finetuning import training_loop
from megusta_training.finetuning.settings import (
    AutoencoderSettings,
    EncoderSettings,
    FinetuningSettings,
    batch_size,
    photo_limit,
)
from megusta_training.gpu_check.measurement import Measurement, throughput

PHOTOS, STEPS = 8, 3
MOST_OVERFLOWS = 15  # each skips a step and halves the loss's scale, which starts at 2 ** 15
TIMED_GPU_STEPS = 20  # in one call, whose own cost would hide a GPU's speed
RANKER_PAIRS, RANKER_EPOCHS = 20_000, 3
INDEX_ROWS, INDEX_QUERIES = 20_000, 100


def ranker(_: str) -> Measurement:
    """Trains a like network on a rule that no linear model fits. It answers with its export's logits."""
    from megusta_training.dataset.examples import Examples
    from megusta_training.ranker.calibration import like_logits
    from megusta_training.ranker.fitting import fit_output, like_output
    from megusta_training.settings import NetworkSettings

    signals = np.random.default_rng(0).normal(size=(RANKER_PAIRS, 1, 32)).astype(np.float16)
    liked, ids = (np.abs(signals[..., -1]) > 0.7).astype(np.float32), np.zeros(RANKER_PAIRS, np.int32)
    examples = Examples(signals, ids, ids[:, None], signals[..., :0], liked)
    training, validation = examples[1000:], examples[:1000]
    settings = NetworkSettings(id_dropout=(0.5,), weight_decay=0.01, learning_rate=0.01)
    output, start = like_output("like", training, settings), time.perf_counter()
    trained = fit_output(output, training, validation, (1, 1), settings, RANKER_EPOCHS, 0)
    per_second = len(training) * len(trained.training_losses) / (time.perf_counter() - start)
    # Its starting weights differ by device, and so it is the decisions that must agree.
    logits = like_logits(trained.network.export(), validation)
    return Measurement(np.sign(logits)[None], per_second, on_gpu())


def embedding(encoder: str) -> Measurement:
    """Embeds photos from their files: with the int8 export on a CPU, and in float32 on a GPU."""
    from megusta_embeddings.cache import embed_photos
    from megusta_training.encoders.gpu_encoder import GpuEncoder

    exported = encoders.exported(encoder)
    chosen = GpuEncoder(exported.folder) if on_gpu() else exported
    with tempfile.TemporaryDirectory() as folder:
        # Many batches, so that threads decode some while the device runs others.
        paths = [Path(folder, f"{number}.jpg") for number in range(4 * PHOTOS * chosen.batch)]
        for path, dish in zip(paths, cycle(_dishes())):
            dish.save(path)
        vectors = embed_photos(paths[:PHOTOS], chosen, None).vectors
        per_second = throughput(lambda: embed_photos(paths, chosen, None), len(paths))
    return Measurement(vectors, per_second, isinstance(chosen, GpuEncoder) and chosen.network is not None)


def finetuning(encoder: str) -> Measurement:
    """Runs an encoder's frozen blocks, and trains its last ones to swap the photos' vectors."""
    from megusta_training.finetuning.backbone import Backbone

    settings = FinetuningSettings()
    with device_scope():
        backbone = Backbone.of(encoder, settings.blocks)
    rows = np.arange(PHOTOS)
    activations = backbone.activations(PHOTOS, _pictures(backbone.side).__getitem__, None)
    return _train(backbone.tail, activations[rows], backbone.vectors(activations, rows[::-1]), settings)


def autoencoder(_: str) -> Measurement:
    """Trains the autoencoder to reconstruct photos."""
    from megusta_training.encoders.autoencoder import SIDE

    with device_scope():
        model = _untrained_autoencoder().whole
    pictures = _pictures(SIDE).astype(np.float32)
    return _train(model, pictures, pictures, AutoencoderSettings())


def pixels(_: str) -> Measurement:
    """Takes the gradient of a CNN's textures by a picture's waves, as `stylize` and `inspect` do."""
    from megusta_training.pixels.features import feature_extractor, gram_matrix
    from megusta_training.pixels.optimisers import FourierBasis, with_gradient

    network, basis = _untrained_autoencoder().encoder, FourierBasis(64, 64, 1, 1, longest_wave=64)
    extract = feature_extractor(network, [network.layers[-2].name])
    weights = np.random.default_rng(0).normal(0, 0.1, (PHOTOS, *basis.shape)).astype(np.float32)
    gradient = with_gradient(lambda waves: keras.ops.sum(gram_matrix(*extract(basis.pixels(waves))) ** 2))
    answers = gradient(weights)[1].reshape(PHOTOS, -1)
    return Measurement(answers, throughput(lambda: gradient(weights), PHOTOS), on_gpu())


def index(_: str) -> Measurement:
    """Builds and searches an inverted file. It answers with the rows found, whose overlap is the cosine."""
    import faiss

    from megusta_embeddings.gpu import copy_to_gpu
    from megusta_embeddings.index import PhotoIndex

    rng, count = np.random.default_rng(0), INDEX_ROWS + INDEX_QUERIES
    points = rng.normal(size=(100, 64))[rng.integers(100, size=count)] + rng.normal(size=(count, 64))
    built, queries = PhotoIndex.build(points[:INDEX_ROWS], exact_up_to=0), points[INDEX_ROWS:]
    found = np.zeros((INDEX_QUERIES, INDEX_ROWS), bool)
    np.put_along_axis(found, np.array(built.search(queries, 10)[0]), True, axis=1)
    per_second = throughput(lambda: built.search(queries, 10), INDEX_QUERIES)
    return Measurement(found.reshape(1, -1), per_second, copy_to_gpu(faiss.IndexFlatIP(1)) is not None)


def _train(model: Any, inputs: NDArray[Any], targets: NDArray[Any], settings: EncoderSettings) -> Measurement:
    """Takes a few steps, in mixed precision on a GPU. It answers with the outputs, and how they moved."""
    spread = float(targets.std(dtype=np.float64))

    def squared_error(true: Any, predicted: Any) -> Any:
        return keras.ops.mean(keras.ops.square((true - predicted) / spread))

    def fit(steps: int, batch: int) -> None:
        rows = np.arange(steps * batch * len(devices())) % PHOTOS
        model.fit(Batches(rows, batch, lambda rows: (inputs[rows], targets[rows])), shuffle=False, verbose=0)

    seed_everything(0)
    before, batch = to_numpy(model(inputs)), batch_size(settings, photo_limit(settings))
    with device_scope(), mixed_precision(model, on_gpu()):
        model.compile(training_loop.optimizer(keras.optimizers.Adam, settings.learning_rate), squared_error)
        for _ in range(STEPS + MOST_OVERFLOWS):
            if to_numpy(model.optimizer.iterations) < STEPS:
                fit(1, PHOTOS)
        trained, steps = model.get_weights(), TIMED_GPU_STEPS if on_gpu() else 1
        fit(1, batch)
        per_second = throughput(lambda: fit(steps, batch), steps * batch * len(devices()))
    model.set_weights(trained)
    moved = to_numpy(model(inputs)) - before
    return Measurement(np.stack([before.ravel(), moved.ravel()]), per_second, on_gpu())


def _untrained_autoencoder() -> Any:
    from megusta_training.encoders.autoencoder import Autoencoder

    model, rng = Autoencoder.of(AutoencoderSettings().code), np.random.default_rng(0)
    for weight in model.whole.weights:
        weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape) * (weight.ndim > 1))
    return model


def _dishes() -> list[Image]:
    from megusta_training.sample_city.dishes import RECIPES, draw_dish

    rng = np.random.default_rng(0)
    return [draw_dish(cuisine, 1, rng) for cuisine in rng.choice(list(RECIPES), PHOTOS)]


def _pictures(side: int) -> NDArray[np.uint8]:
    return np.array([dish.resize((side, side)) for dish in _dishes()])
