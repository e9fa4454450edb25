"""Builds the image tower of SigLIP (Zhai et al., 2023), whose vectors share a space with its text tower's.

A few channels of its residual stream are a hundred times the size of the rest, which int8 cannot hold. So
the stream is rotated, as in QuaRot (Ashkboos et al., 2024): each layer that writes to it is followed by the
rotation, and each that reads it is preceded by the inverse. Both fold into the weights, so in floats the
vectors are the original's.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from scipy.fft import dct, idct

from megusta_training.backend import keras
from megusta_training.encoders import NEURONS, PRETRAINED
from megusta_training.encoders.weights import REVISIONS

layers, ops = keras.layers, keras.ops

REPOSITORY = PRETRAINED["siglip"]
REVISION = REVISIONS[REPOSITORY]
SHAPE = (224, 224, 3)
PATCH, WIDTH, HEADS = 16, 768, 12
HEAD_WIDTH = WIDTH // HEADS
EPSILON = 1e-6
BLOCKS = tuple(f"block{number}" for number in range(12))
# Fine-tuned weights are stored rotated, so these may never change. NumPy keeps `RandomState` as it is.
SIGNS = np.append(1, np.random.RandomState(0).choice([-1, 1], WIDTH - 1)).astype(np.float32)


def rotate(channels: NDArray[Any]) -> NDArray[Any]:
    """Spreads each entry of the last axis over all of it, by flipping the signs of its frequencies at random.

    That is orthogonal and its own inverse, and it keeps the mean, so it commutes with layer normalisation.
    """
    return np.asarray(idct(dct(channels, norm="ortho") * SIGNS, norm="ortho"))


class Linear(NamedTuple):
    """Holds a dense layer's weights. Calling it adds that layer to a Keras graph."""

    kernel: NDArray[Any]  # [outputs, inputs]
    bias: NDArray[Any]

    def __call__(self, inputs: Any) -> Any:
        layer = layers.Dense(len(self.bias), kernel_initializer="zeros")
        return _with_weights(layer, inputs, [self.kernel.T, self.bias])

    def reading(self, norm: "Linear") -> "Linear":
        """Takes in the scale and shift of the layer normalisation before it, and the inverse rotation."""
        shift = self.kernel.astype(np.float64) @ norm.bias  # in doubles, to round alike on every processor
        return Linear(rotate(self.kernel * norm.kernel), self.bias + shift)

    def writing(self) -> "Linear":
        """Takes in the rotation of its output."""
        return Linear(rotate(self.kernel.T).T, rotate(self.bias))


@dataclass(frozen=True)
class Checkpoint:
    """Finds the weights under one prefix of an open safetensors file."""

    file: Any
    prefix: str

    def tensor(self, name: str) -> NDArray[Any]:
        return np.asarray(self.file.get_tensor(f"{self.prefix}.{name}"))

    def __getitem__(self, layer: str) -> Linear:
        return Linear(self.tensor(f"{layer}.weight"), self.tensor(f"{layer}.bias"))


def network(folder: Path) -> Any:
    """Returns the model from RGB pictures, [batch, 224, 224, 3] from 0 to 255, to vectors, [batch, 768]."""
    with safe_open(folder / "model.safetensors", "numpy") as file:
        weights, pictures = Checkpoint(file, "vision_model"), keras.Input(SHAPE)
        tokens = _embed_patches(weights, layers.Rescaling(2 / 255, -1.0)(pictures))
        for number, name in enumerate(BLOCKS):
            tokens = _block(Checkpoint(file, f"vision_model.encoder.layers.{number}"), tokens, name)
        return keras.Model(pictures, _attention_pool(weights, tokens))


def _embed_patches(weights: Checkpoint, pictures: Any) -> Any:
    kernel, bias = weights["embeddings.patch_embedding"]
    convolution = layers.Conv2D(WIDTH, PATCH, PATCH, kernel_initializer="zeros")
    patches = _with_weights(convolution, pictures, [rotate(kernel.transpose(2, 3, 1, 0)), rotate(bias)])
    positions = rotate(weights.tensor("embeddings.position_embedding.weight"))
    return layers.Reshape((-1, WIDTH))(patches) + positions[None]


def _block(weights: Checkpoint, tokens: Any, name: str) -> Any:
    """Adds one transformer block, from [batch, tokens, 768] to the same."""
    normalised, norm = _normalise(tokens), weights["layer_norm1"]
    queries, keys, values = (
        ops.transpose(_by_head(weights[f"self_attn.{part}_proj"].reading(norm)(normalised)), (0, 2, 1, 3))
        for part in "qkv"
    )
    logits = ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2))) / HEAD_WIDTH**0.5
    attended = ops.transpose(ops.matmul(ops.softmax(logits), values), (0, 2, 1, 3))
    tokens = tokens + weights["self_attn.out_proj"].writing()(layers.Reshape((-1, WIDTH))(attended))
    hidden = weights["mlp.fc1"].reading(weights["layer_norm2"])(_normalise(tokens))
    neurons = layers.Activation(partial(ops.gelu, approximate=True), name=name + NEURONS)(hidden)
    return layers.Add(name=name)([tokens, weights["mlp.fc2"].writing()(neurons)])


def _attention_pool(weights: Checkpoint, tokens: Any) -> Any:
    """Pools [batch, tokens, 768] to [batch, 768] by the attention of one learned query."""
    kernels, biases = (np.split(weights.tensor(f"head.attention.in_proj_{p}"), 3) for p in ("weight", "bias"))
    to_query, to_keys, to_values = map(Linear, kernels, biases)
    query = to_query.kernel.astype(np.float64) @ weights.tensor("head.probe").ravel() + to_query.bias
    # The query is constant, so it folds into the keys' kernel. Their bias shifts every logit alike.
    by_head = (query[:, None] * to_keys.kernel).reshape(HEADS, HEAD_WIDTH, WIDTH)
    to_logits = Linear(by_head.sum(axis=1) / HEAD_WIDTH**0.5, np.zeros(HEADS))
    normalised, norm = _normalise(tokens), weights["post_layernorm"]
    shares = ops.softmax(to_logits.reading(norm)(normalised), axis=1)
    values = _by_head(to_values.reading(norm)(normalised))
    attended = layers.Flatten()(ops.sum(values * ops.expand_dims(shares, -1), axis=1))
    pooled = weights["head.attention.out_proj"](attended)
    normalised = _with_weights(layers.LayerNormalization(epsilon=EPSILON), pooled, weights["head.layernorm"])
    return pooled + weights["head.mlp.fc2"](ops.gelu(weights["head.mlp.fc1"](normalised), approximate=True))


def _normalise(tokens: Any) -> Any:
    """Adds layer normalisation without its scale and shift, in the form that OpenVINO fuses into one step."""
    centred = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return centred / ops.sqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + EPSILON)


def _by_head(tokens: Any) -> Any:
    return layers.Reshape((-1, HEADS, HEAD_WIDTH))(tokens)


def _with_weights(layer: Any, inputs: Any, weights: Any) -> Any:
    outputs = layer(inputs)
    layer.set_weights(list(weights))
    return outputs
