"""The trained networks as one ONNX graph and the tables beside it."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from megusta_recommender.model.ranker import Ranker
from megusta_training.backend import keras
from megusta_training.network import IDS, Network


def exported(*networks: Network) -> Ranker:
    """One logit for each network. Their id embeddings stand side by side, in the tables and the inputs."""
    tables = [network.tables() for network in networks if network.embeddings]
    users, places = (
        np.hstack([pair[side] for pair in tables] or [np.zeros((0, 0), np.float32)]) for side in (0, 1)
    )
    widths = {name: width for network in networks for name, width in network.widths.items()}
    widths |= {"user": users.shape[1], "place": places.shape[1]}
    inputs = {name: keras.Input((width,), name=name) for name, width in widths.items() if width}
    logits, start = [], 0
    for network in networks:
        own = slice(start, start := start + network.widths.get("user", 0))
        read = {name: inputs[name][:, own] if name in IDS else inputs[name] for name in network.widths}
        logits.append(network.head(read))
    model = keras.Model(inputs, keras.layers.Concatenate()(logits))
    # Keras exports only a model that has run.
    model({name: np.zeros((1, widths[name]), np.float32) for name in inputs})
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        file = Path(folder, "ranker.onnx")
        model.export(str(file), format="onnx", verbose=False)
        return Ranker(np.fromfile(file, np.uint8), users, places)
