"""A Keras network to an `Encoder`'s folder: an OpenVINO graph, quantised to int8 by NNCF."""

import contextlib
import hashlib
import io
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from megusta_embeddings.encoder import GRAPH, SPEC, WEIGHTS, EncoderSpec
from megusta_training.backend import keras
from megusta_training.encoders import MARGIN
from megusta_training.encoders.calibration import calibration_pictures


def export(network: Any, name: str, folder: Path) -> None:
    """`network` takes square RGB pictures from 0 to 255, and gives a vector for each."""
    import nncf  # after `megusta_embeddings.encoder`, which turns their telemetry off
    import openvino

    side, width = network.input_shape[1], network.output_shape[1]
    pictures = calibration_pictures(side)
    folder.mkdir(parents=True, exist_ok=True)
    # NNCF draws its bars on standard output, which belongs to the command's result.
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        in_floats = str(Path(scratch) / GRAPH)
        one_picture = keras.InputSpec(shape=(1, side, side, 3), dtype="float32")
        network.export(in_floats, format="openvino", input_signature=[one_picture], verbose=False)
        quantised = nncf.quantize(
            openvino.Core().read_model(in_floats),
            nncf.Dataset(pictures[:, None]),
            subset_size=len(pictures),
            # Seven-bit weights. With eight, sums saturate on processors without VNNI, and not on others.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
        openvino.save_model(quantised, folder / GRAPH, compress_to_fp16=False)
    fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes() + str(MARGIN).encode()).hexdigest()[:16]
    (folder / SPEC).write_bytes(
        msgspec.json.encode(EncoderSpec(f"{name}-{fingerprint}", side, MARGIN, width))
    )
