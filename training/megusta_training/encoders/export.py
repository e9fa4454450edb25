"""Exports a Keras network to an `Encoder`'s folder, as an OpenVINO graph in int8 where that costs little."""

import contextlib
import hashlib
import io
import logging
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from megusta_embeddings.decoding import decode_photo
from megusta_embeddings.encoder import GRAPH, LEARNED, SPEC, WEIGHTS, EncoderSpec
from megusta_training.backend import keras
from megusta_training.encoders import MARGIN, PRETRAINED, QUANTISED

PHOTOGRAPHS = (
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
)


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
        graph = _quantise(graph, side, QUANTISED[name]) if name in QUANTISED else graph
        openvino.save_model(graph, folder / GRAPH, compress_to_fp16=False)
    fingerprint = hashlib.sha256((folder / WEIGHTS).read_bytes() + str(MARGIN).encode()).hexdigest()[:16]
    key = f"{name}{LEARNED if learned else '-'}{fingerprint}"
    text_space = PRETRAINED[name] if name == "siglip" and not learned else None
    (folder / SPEC).write_bytes(msgspec.json.encode(EncoderSpec(key, side, MARGIN, width, text_space)))


def _quantise(graph: Any, side: int, float_convolutions: int) -> Any:
    import nncf

    nncf.set_log_level(logging.WARNING)
    convolutions = [op.friendly_name for op in graph.get_ordered_ops() if op.get_type_name() == "Convolution"]
    pictures = _calibration_pictures(side)
    # NNCF draws its bars on standard output, which belongs to the command's result.
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            graph,
            nncf.Dataset(pictures[:, None]),
            subset_size=len(pictures),
            ignored_scope=nncf.IgnoredScope(names=convolutions[:float_convolutions]),
            # Seven-bit weights. With eight, sums saturate on processors without VNNI, and not on others.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )


def _calibration_pictures(side: int, count: int = 24) -> NDArray[np.float32]:
    """Returns the pictures, [count, side, side, 3], on which quantisation measures each layer's range.

    They are crops of three photographs that scikit-learn and matplotlib ship, so an export needs no data and
    is the same for everyone. Some are turned and recoloured, to excite more features.
    """
    rng = np.random.default_rng(0)
    photographs = [
        decode_photo(files(package).joinpath(path).read_bytes(), side) for package, path in PHOTOGRAPHS
    ]
    pictures = []
    for number in range(count):
        photograph = photographs[number % len(photographs)]
        size = np.array(photograph.size) * rng.uniform(0.4, 1)
        corner = (photograph.size - size) * rng.random(2)
        box = (corner[0], corner[1], corner[0] + size[0], corner[1] + size[1])
        picture = np.asarray(photograph.resize((side, side), Image.Resampling.BILINEAR, box))
        if number % 2:
            picture = np.rot90(picture, int(rng.integers(4)))[..., rng.permutation(3)]
        pictures.append(picture)
    return np.array(pictures, np.float32)
