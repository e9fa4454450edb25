"""A trained network as an ONNX graph and the tables beside it."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.ranker import Ranker
from megusta_training.backend import keras
from megusta_training.network import Network, clipped, unreviewed


def exported(network: Network) -> Ranker:
    model = folded(network)
    # Keras exports only a model that has run.
    model({name: np.zeros((1, width), np.float32) for name, width in network.widths.items()})
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        file = Path(folder, "ranker.onnx")
        model.export(str(file), format="onnx", verbose=False)
        return Ranker(np.fromfile(file, np.uint8), *network.tables() or np.zeros((2, 0, 0), np.float32))


def folded(network: Network) -> Any:
    """Its head's own layers, with each rescaling taken into the dense layer after it.

    On 150 candidates, ONNX Runtime spends as long on those rescalings as on the products.
    """
    head, spread = network.head, network.spread
    inputs = {name: keras.Input((width,), name=name) for name, width in network.widths.items()}
    parts, logits = dict(inputs), []
    norm = head.get_layer("normalised")
    gamma, beta, mean, variance = (each.astype(float) for each in norm.get_weights())
    scale = gamma / np.sqrt(variance + norm.epsilon)
    shift = beta - mean * scale
    if "signals" in parts:
        parts["signals"], own = clipped(inputs["signals"], spread), slice(len(spread.mean))
        standard = 1 / spread.deviation.astype(float), -spread.mean / spread.deviation.astype(float)
        scale[own], shift[own] = scale[own] * standard[0], shift[own] + scale[own] * standard[1]
        of_any, extra = (
            after(head.get_layer(name), parts["signals"], *standard) for name in ("skip", "extra")
        )
        logits.append(of_any + unreviewed(inputs["signals"]) * extra)
    if "photo" in parts:
        parts["photo"] = head.get_layer("look")(parts["photo"])
    unit = head.get_layer("unit")
    if list(parts) != ["signals"] or unit.get_weights()[0].any():  # or validation kept the blend alone
        first, *others = (
            each for each in head.layers if getattr(each, "activation", None) is keras.activations.relu
        )
        tensor = after(first, keras.layers.Concatenate()(list(parts.values())), scale, shift)
        for layer in *others, unit:
            tensor = layer(tensor)
        logits.append(tensor)
    return keras.Model(inputs, sum(logits[1:], logits[0]))


def after(dense: Any, tensor: Any, scale: NDArray[Any], shift: NDArray[Any]) -> Any:
    """What `dense(tensor * scale + shift)` gives, in one layer."""
    kernel, *bias = dense.get_weights()
    output = (layer := keras.layers.Dense(dense.units, dense.activation))(tensor)
    layer.set_weights([kernel * scale[:, None], shift @ kernel + sum(bias)])
    return output
