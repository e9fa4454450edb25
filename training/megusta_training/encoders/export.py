"""A Keras network to an `Encoder`'s folder: an OpenVINO graph, quantised to int8 where that costs little."""

import contextlib
import hashlib
import io
import logging
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.encoder import GRAPH, LEARNED, SPEC, WEIGHTS, EncoderSpec
from megusta_training.backend import keras
from megusta_training.encoders import MARGIN, QUANTISED
from megusta_training.encoders.calibration import calibration_pictures


def export(network: Any, name: str, folder: Path, learned: bool = False) -> None:
    """`network` takes square RGB pictures from 0 to 255, and gives a vector for each."""
    import openvino  # after `megusta_embeddings.encoder`, which turns its telemetry off

    side, width = network.input_shape[1], network.output_shape[1]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        in_floats = str(Path(scratch) / GRAPH)
        one_picture = keras.InputSpec(shape=(1, side, side, 3), dtype="float32")
        network.export(in_floats, format="openvino", input_signature=[one_picture], verbose=False)
        graph = openvino.Core().read_model(in_floats)
        for stray in graph.get_results()[1:]:  # attention layers leave a size behind, as an output each
            graph.remove_result(stray)
        graph = _quantised(graph, side, QUANTISED[name]) if name in QUANTISED else graph
        openvino.save_model(graph, folder / GRAPH, compress_to_fp16=False)
    fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes() + str(MARGIN).encode()).hexdigest()[:16]
    key = f"{name}{LEARNED if learned else '-'}{fingerprint}"
    (folder / SPEC).write_bytes(msgspec.json.encode(EncoderSpec(key, side, MARGIN, width)))


def _quantised(graph: Any, side: int, spared: int) -> Any:
    import nncf

    nncf.set_log_level(logging.WARNING)
    convolutions = [op.friendly_name for op in graph.get_ordered_ops() if op.get_type_name() == "Convolution"]
    pictures = calibration_pictures(side)
    # NNCF draws its bars on standard output, which belongs to the command's result.
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            graph,
            nncf.Dataset(pictures[:, None]),
            subset_size=len(pictures),
            ignored_scope=nncf.IgnoredScope(names=convolutions[:spared]),
            # Seven-bit weights. With eight, sums saturate on processors without VNNI, and not on others.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
