"""Exports a Keras network to an `Encoder`'s folder, as an OpenVINO graph in int8 where that costs little."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.documents import DocumentDetector
from megusta_embeddings.encoder import GRAPH, LEARNED, SPEC, WEIGHTS, EncoderSpec
from megusta_training.backend import keras
from megusta_training.encoders import IMAGE_TEXT, PRETRAINED, QUANTISED, margin
from megusta_training.encoders.text import exported_text


def export(network: Any, name: str, folder: Path, learned: bool = False) -> None:
    """Writes the graph and spec of `network`, which maps square RGB pictures (0 to 255) to vectors."""
    import openvino  # after `megusta_embeddings.encoder`, which turns its telemetry off

    side, width = network.input_shape[1], network.output_shape[1]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        float_graph = str(Path(scratch) / GRAPH)
        one_picture = keras.InputSpec(shape=(1, side, side, 3), dtype="float32")
        network.export(float_graph, format="openvino", input_signature=[one_picture], verbose=False)
        graph = openvino.Core().read_model(float_graph)
        for stray in graph.get_results()[1:]:  # attention layers leave a size behind, as an output each
            graph.remove_result(stray)
        graph = QUANTISED[name](graph) if name in QUANTISED else graph
        openvino.save_model(graph, folder / GRAPH, compress_to_fp16=False)
    fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes() + str(margin(name)).encode()).hexdigest()[
        :16
    ]
    key = f"{name}{LEARNED if learned else '-'}{fingerprint}"
    text_space = PRETRAINED[name] if name in IMAGE_TEXT and not learned else None
    if text_space:
        DocumentDetector.of(exported_text(text_space).embed).save(folder)
    (folder / SPEC).write_bytes(msgspec.json.encode(EncoderSpec(key, side, margin(name), width, text_space)))
