"""The trained networks as one ONNX graph and the tables beside it."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from megusta_recommender.model.ranker import Ranker
from megusta_training.backend import keras
from megusta_training.network import Network


def exported(like: Network, relevance: Network) -> Ranker:
    """The graph's input is the signals, then each network's user embedding, their places', and the photo."""
    networks = (like, relevance)
    tables = [network.tables() for network in networks if network.embeddings]
    users, places = (
        np.hstack([pair[side] for pair in tables] or [np.zeros((0, 0), np.float32)]) for side in (0, 1)
    )
    photo_width = max(network.widths.get("photo", 0) for network in networks)
    signal_width = like.widths["signals"]
    pairs = keras.Input((signal_width + users.shape[1] + places.shape[1] + photo_width,), name="pairs")
    starts = {"signals": 0, "user": signal_width, "place": signal_width + users.shape[1]}
    starts["photo"] = pairs.shape[1] - photo_width
    logits = []
    for network in networks:
        columns = {name: slice(starts[name], starts[name] + width) for name, width in network.widths.items()}
        logits.append(network.head({name: pairs[:, each] for name, each in columns.items()}))
        for name in ("user", "place"):
            starts[name] += network.widths.get(name, 0)
    model = keras.Model(pairs, keras.layers.Concatenate()(logits))
    model(np.zeros((1, pairs.shape[1]), np.float32))  # Keras exports only a model that has run
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        file = Path(folder, "ranker.onnx")
        model.export(str(file), format="onnx", verbose=False)
        return Ranker(np.fromfile(file, np.uint8), users, places, np.array([photo_width > 0]))
