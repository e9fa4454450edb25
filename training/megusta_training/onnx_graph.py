"""Writes ONNX graphs node by node, which needs neither TensorFlow nor PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 20


class OnnxGraph:
    """Collects nodes and their constants. A tensor is known by its name."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        """Adds an input. An axis that has a name in `shape` may have any length."""
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node. An input that is not a tensor's name is a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"node{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def model(self, name: str, output: str, shape: Sequence[int | str]) -> onnx.ModelProto:
        """Returns the model that ends in `output`, a tensor of floats with this shape."""
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)]
        graph = helper.make_graph(self._nodes, name, self._inputs, outputs, self._constants)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)
