"""Exports a trained network for serving, as an ONNX graph with its embedding tables beside it."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from megusta_recommender.model.ranker import Ranker
from megusta_training.network import Network


def export_ranker(network: Network) -> Ranker:
    """Returns the ranker that computes the network's logits without Keras."""
    model = network.head
    # Keras exports only a model that has run.
    model({name: np.zeros((1, width), np.float32) for name, width in network.widths.items()})
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        file = Path(folder, "ranker.onnx")
        model.export(str(file), format="onnx", verbose=False)
        return Ranker(np.fromfile(file, np.uint8), *network.tables() or np.zeros((2, 0, 0), np.float32))
