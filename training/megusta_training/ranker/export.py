"""Exports a ranker's head to ONNX, layer by layer.

Keras' own export needs a converter for each backend, and takes seconds where this takes milliseconds.
"""

from typing import Any

from megusta_training.backend import keras
from megusta_training.onnx_graph import OnnxGraph
from megusta_training.ranker.layers import Column, Standardise

layers = keras.layers


def to_onnx(head: Any) -> bytes:
    """Returns the graph of a flat Keras model from named inputs, [rows, width] each, to [rows, outputs]."""
    graph = OnnxGraph()
    names = {id(each): graph.input(name, ["rows", each.shape[1]]) for name, each in head.input.items()}
    for layer in head.operations:  # each comes after its inputs
        if not isinstance(layer, layers.InputLayer):
            inputs = [names[id(each)] for each in keras.tree.flatten(layer.input)]
            names[id(layer.output)] = _add_layer(graph, layer, *inputs)
    model = graph.model("ranker", names[id(head.output)], ["rows", head.output.shape[1]])
    return bytes(model.SerializeToString())


def _add_layer(graph: OnnxGraph, layer: Any, x: str, *others: str) -> str:
    """Adds the nodes that compute what `layer` does outside training."""
    match layer:
        case layers.Dense(activation=keras.activations.linear):
            return graph.op("Gemm", x, *layer.get_weights())
        case layers.Dense(activation=keras.activations.relu):
            return graph.op("Relu", graph.op("Gemm", x, *layer.get_weights()))
        case layers.BatchNormalization():
            scale, shift, mean, variance = layer.get_weights()
            scale = scale / (variance + layer.epsilon) ** 0.5
            return graph.op("Add", graph.op("Mul", x, scale), shift - mean * scale)
        case layers.Dropout():
            return x
        case layers.Concatenate():
            return graph.op("Concat", x, *others, axis=1) if others else x
        case layers.Add():
            return graph.op("Sum", x, *others)
        case layers.Multiply():
            return graph.op("Mul", x, *others)
        case Column(index=index):
            return graph.op("Slice", x, [index], [index + 1], [1])
        case Standardise(scaler=scaler):
            clipped = graph.op("Min", graph.op("Max", x, scaler.low), scaler.high)
            return graph.op("Mul", graph.op("Sub", clipped, scaler.mean), 1 / scaler.deviation)
    raise NotImplementedError(f"The ranker's export does not know the layer {layer.name}.")
