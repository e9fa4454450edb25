"""`megusta embed` from start to exit, against Keras `predict` on pictures that are already decoded."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.table import Row
from megusta_embeddings.files import photo_files
from megusta_training.encoders import exported, network

SAMPLE = 512  # photos given to Keras: enough for a steady rate
BATCH = 32


def run(data: Path) -> list[Row]:
    photos = max(data.glob("*/train/photos"), key=lambda folder: len(photo_files(folder)), default=None)
    if photos is None:
        return []
    name = photos.relative_to(data).parts[0]
    encoder = exported("resnet50")  # done once for a machine, so not timed
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "vectors.npz"
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("megusta"), "embed", photos, "--out", out], check=True)
        seconds = time.perf_counter() - start
        with np.load(out) as arrays:
            paths, vectors = arrays["paths"], arrays["vectors"]

    sample = np.random.default_rng(0).permutation(len(paths))[:SAMPLE]
    pictures = np.array([encoder.spec.pixels(Path(path).read_bytes()) for path in paths[sample]], np.float32)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        floats, keras_rate = fresh.submit(keras_predict, pictures).result()
    ours = vectors[sample]
    cosines = (ours * floats).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(floats, axis=1)
    return [
        Row(
            f"`megusta embed` on {name}, start-up and decoding included",
            len(paths) / seconds,
            "Keras `predict`, warm, without decoding",
            keras_rate,
            "photos a second",
        ),
        Row(
            f"vectors of {name} against Keras' in float", float(cosines.mean()), "target", 0.99, "mean cosine"
        ),
    ]


def keras_predict(pictures: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """The float vectors, and pictures a second."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # training turns it off, but convolutions are faster with it
    model = network("resnet50")
    model.predict(pictures[: 2 * BATCH], batch_size=BATCH, verbose=0)
    start = time.perf_counter()
    vectors = model.predict(pictures, batch_size=BATCH, verbose=0)
    return vectors, len(pictures) / (time.perf_counter() - start)
