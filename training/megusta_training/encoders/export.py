"""Exports a Keras network to an `Encoder`'s folder, as an OpenVINO graph in int8 where that costs little."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.documents import DocumentDetector
from megusta_embeddings.encoder import GRAPH, LEARNED, SPEC, WEIGHTS, EncoderSpec
from megusta_training.backend import BACKEND, keras
from megusta_training.encoders import IMAGE_TEXT, PRETRAINED, QUANTISED, margin
from megusta_training.encoders.text import exported_text


def export(build: Callable[[], Any], name: str, folder: Path, learned: bool = False) -> None:
    """Writes the graph and spec of a network that maps square RGB pictures (0 to 255) to vectors.

    `build` makes it anew, so that it is on the CPU and in float32, whatever trained it.
    """
    import openvino  # after `megusta_embeddings.encoder`, which turns its telemetry off

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, keras.device("cpu"):
        network = build()
        side, width = network.input_shape[1], network.output_shape[1]
        graph = _float_graph(network, Path(scratch) / GRAPH)
        graph = QUANTISED[name](graph) if name in QUANTISED else graph
        openvino.save_model(graph, folder / GRAPH, compress_to_fp16=False)
    fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes() + str(margin(name)).encode()).hexdigest()
    key = f"{name}{LEARNED if learned else '-'}{fingerprint[:16]}"
    text_space = PRETRAINED[name] if name in IMAGE_TEXT and not learned else None
    if text_space:
        DocumentDetector.of(exported_text(text_space).embed).save(folder)
    (folder / SPEC).write_bytes(msgspec.json.encode(EncoderSpec(key, side, margin(name), width, text_space)))


def _float_graph(network: Any, file: Path) -> Any:
    """Returns the network as an OpenVINO graph of one picture, whose weights are in a file beside `file`."""
    import openvino

    shape = (1, *network.input_shape[1:])
    one_picture = keras.InputSpec(shape=shape, dtype="float32")
    network.export(str(file), format="openvino", input_signature=[one_picture], verbose=False)
    graph = openvino.Core().read_model(file)
    for stray in graph.get_results()[1:]:  # attention layers leave a size behind, as an output each
        graph.remove_result(stray)
    if BACKEND == "torch":
        from openvino._offline_transformations import apply_moc_transformations

        # Its trace has no shape, and a transpose on both sides of each convolution. OpenVINO's own passes
        # for TensorFlow's graphs cancel those, after which batch normalisation folds into the kernels.
        graph.reshape(shape)
        openvino.frontend.FrontEndManager().load_by_framework("tf").normalize(graph)
        apply_moc_transformations(graph, cf=False)
    return graph
