"""Compares each pretrained encoder's vectors, in Keras and as exported, with timm's or transformers'."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.rivals import PEERS, python_with
from benchmarks.table import Row
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import unit
from megusta_training.encoders import PRETRAINED, exported, network
from megusta_training.encoders.weights import REVISIONS

SAMPLE = 12  # photos of each data set


def run(data: Path) -> list[Row]:
    folders = [*data.glob("*/train/photos"), *data.glob("*/test/")]
    rng, sets = np.random.default_rng(0), [photo_files(folder) for folder in sorted(folders)]
    photos = [each[row].read_bytes() for each in sets for row in rng.permutation(len(each))[:SAMPLE]]
    if not photos:
        return []
    python = python_with("sources.txt", ".venv-sources")
    return [row for name in PRETRAINED for row in compare(name, photos, python)]


def compare(name: str, photos: list[bytes], python: Path) -> Iterator[Row]:
    encoder = exported(name)
    pictures = np.array([encoder.spec.pixels(photo) for photo in photos])
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = Path(scratch, "pictures.npy"), Path(scratch, "vectors.npy")
        np.save(inputs, pictures)
        command = [
            python,
            PEERS / "sources.py",
            PRETRAINED[name],
            REVISIONS[PRETRAINED[name]],
            inputs,
            outputs,
        ]
        subprocess.run(command, check=True, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
        theirs = unit(np.load(outputs))
    floats = unit(network(name).predict(pictures.astype(np.float32), batch_size=8, verbose=0))
    served = unit(np.array([encoder.embed(photo) for photo in photos]))
    work = f"against {PRETRAINED[name]} in PyTorch"
    yield Row(
        f"{name} in Keras, {work}", float((floats * theirs).sum(1).min()), "target", 0.999, "least cosine"
    )
    yield Row(
        f"{name} as exported, {work}", float((served * theirs).sum(1).mean()), "target", 0.99, "mean cosine"
    )
