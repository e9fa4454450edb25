"""Writes pretrained text transformers as ONNX graphs in int8, straight from their weights.

Each token's activations get a scale of their own as the graph runs (Dettmers et al., 2022). That keeps a
cosine of 0.999 with floats, where one scale for a whole tensor keeps 0.98, and it needs no calibration.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from megusta_embeddings.text_encoder import MOST_TOKENS
from megusta_training.encoders.quantisation import quantise_rows
from megusta_training.onnx_graph import OnnxGraph

LAYERS, HEADS = 12, 12  # of both networks

Weights = Callable[[str], NDArray[np.float32]]


class Graph(OnnxGraph):
    """Adds a transformer's layers. Its methods take and return tensors, most [texts, tokens, width]."""

    def __init__(self, weights: Weights, width: int, epsilon: float) -> None:
        super().__init__()
        self._weights, self._width, self._epsilon = weights, width, epsilon
        self.input("tokens", ["texts", "length"], TensorProto.INT64)

    def embedding(self, table: NDArray[np.float32], positions: NDArray[np.float32]) -> str:
        """Looks up the input's tokens, and adds their positions."""
        rows, scales = quantise_rows(table, 127)
        tokens = self.op("Cast", self.op("Gather", rows, "tokens"), to=TensorProto.FLOAT)
        tokens = self.op("Mul", tokens, self.op("Gather", scales, "tokens"))
        length = self.op("Shape", "tokens", start=1)
        return self.op("Add", tokens, self.op("Slice", positions[:MOST_TOKENS], [0], length))

    def norm(self, x: str, layer: str) -> str:
        scale, bias = self._weights(f"{layer}.weight"), self._weights(f"{layer}.bias")
        return self.op("LayerNormalization", x, scale, bias, epsilon=self._epsilon)

    def dense(self, x: str, *layers: str) -> str:
        """Applies dense layers to one input, and lays their outputs side by side."""
        kernel, bias = (
            np.concatenate([self._weights(f"{layer}.{part}") for layer in layers])
            for part in ("weight", "bias")
        )
        kernel, kernel_scales = quantise_rows(kernel)
        scales = self.op("Div", self.op("ReduceMax", self.op("Abs", x), [-1]), np.float32(127))
        x = self.op("QuantizeLinear", self.op("Div", x, scales), np.float32(1), np.uint8(128))
        x = self.op("Cast", self.op("MatMulInteger", x, kernel.T, np.uint8(128)), to=TensorProto.FLOAT)
        return self.op("Add", self.op("Mul", self.op("Mul", x, kernel_scales[:, 0]), scales), bias)

    def attention(self, x: str, layers: Sequence[str]) -> str:
        """Applies self-attention, whose `layers` give the queries, the keys and the values."""
        size = self._width // HEADS
        heads = self.op("Reshape", self.dense(x, *layers), [0, 0, 3, HEADS, size])
        heads = self.op("Transpose", heads, perm=[2, 0, 3, 1, 4])
        queries, keys, values = (self.op("Gather", heads, part) for part in range(3))
        logits = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        x = self.op("MatMul", self.op("Softmax", self.op("Mul", logits, np.float32(size**-0.5))), values)
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, self._width])

    def encoder(self, vectors: str) -> onnx.ModelProto:
        """Returns the model that ends in `vectors`, [texts, width], each scaled to length 1."""
        return self.model("text", self.op("LpNormalization", vectors), ["texts", self._width])


def siglip(weights: Weights) -> onnx.ModelProto:
    """Builds SigLIP's text tower (Zhai et al., 2023), whose vector comes from the last of 64 tokens."""
    graph = Graph(lambda name: weights(f"text_model.{name}"), width=768, epsilon=1e-6)
    tables = (weights(f"text_model.embeddings.{kind}_embedding.weight") for kind in ("token", "position"))
    x = graph.embedding(*tables)
    for number in range(LAYERS):
        layer = f"encoder.layers.{number}"
        projections = [f"{layer}.self_attn.{part}_proj" for part in "qkv"]
        attended = graph.attention(graph.norm(x, f"{layer}.layer_norm1"), projections)
        if number == LAYERS - 1:  # the other tokens play no further part
            x, attended = (graph.op("Gather", each, -1, axis=1) for each in (x, attended))
        x = graph.op("Add", x, graph.dense(attended, f"{layer}.self_attn.out_proj"))
        hidden = graph.dense(graph.norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp.fc1")
        x = graph.op("Add", x, graph.dense(graph.op("Gelu", hidden, approximate="tanh"), f"{layer}.mlp.fc2"))
    return graph.encoder(graph.dense(graph.norm(x, "final_layer_norm"), "head"))


def minilm(weights: Weights) -> onnx.ModelProto:
    """Builds multilingual MiniLM (Reimers and Gurevych, 2020), a BERT whose vector is its tokens' mean."""
    graph = Graph(weights, width=384, epsilon=1e-12)
    table, positions, segments = (
        weights(f"embeddings.{kind}_embeddings.weight") for kind in ("word", "position", "token_type")
    )
    # The tokenizer's ids begin <unk>, <s>, </s>, and the table's rows <s>, <pad>, </s>, <unk>.
    table = table[np.r_[3, 0, 2, 4 : len(table)]]
    x = graph.norm(graph.embedding(table, positions + segments[0]), "embeddings.LayerNorm")
    for number in range(LAYERS):
        layer = f"encoder.layer.{number}"
        attended = graph.attention(
            x, [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        )
        x = graph.op("Add", x, graph.dense(attended, f"{layer}.attention.output.dense"))
        x = graph.norm(x, f"{layer}.attention.output.LayerNorm")
        hidden = graph.op("Gelu", graph.dense(x, f"{layer}.intermediate.dense"))
        x = graph.op("Add", x, graph.dense(hidden, f"{layer}.output.dense"))
        x = graph.norm(x, f"{layer}.output.LayerNorm")
    return graph.encoder(graph.op("ReduceMean", x, [1], keepdims=0))
