"""Turns an encoder's OpenVINO graph from floats to int8, in one way for a CNN and another for a transformer.

Weights get seven bits. With eight, sums saturate on processors without VNNI, and not on others.
"""

import contextlib
import io
import logging
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from megusta_embeddings.decoding import decode_photo

LARGEST_WEIGHT = 63
LARGEST_NORMALISED = 5.0  # in standard deviations
# GELU is never below -0.17. With a scale of 1.5 or more, 29 of the 256 levels reach down to that.
LEAST_GELU_SCALE, NEGATIVE_GELU_LEVELS = 1.5, 29
PHOTOGRAPHS = (
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
)


def quantise_transformer(graph: Any) -> Any:
    """Quantises the dense layers, with no calibration. Attention itself stays in floats.

    A few tokens are far larger than the rest, so each is scaled by its own largest entry as the graph runs.
    Those just normalised need no scale, if the residual stream is rotated as in `siglip`.
    """
    import openvino.opset13 as op

    for product in graph.get_ordered_ops():
        if product.get_type_name() != "MatMul":
            continue
        tokens, kernel = (each.get_node() for each in product.input_values())
        if kernel.get_type_name() != "Constant" or not product.get_transpose_b():
            continue
        if tokens.get_type_name() == "MVN":
            result = _int8_product(tokens, kernel.data, LARGEST_NORMALISED)
        elif tokens.get_type_name() == "Gelu":
            largest = op.maximum(op.reduce_max(tokens, [-1], True), np.float32(LEAST_GELU_SCALE))
            scaled = _int8_product(op.divide(tokens, largest), kernel.data, 1, NEGATIVE_GELU_LEVELS)
            result = op.multiply(scaled, largest)
        else:
            largest = op.reduce_max(op.absolute(tokens), [-1], True)
            result = op.multiply(_int8_product(op.divide(tokens, largest), kernel.data, 1), largest)
        product.output(0).replace(result.output(0))
    return graph


def quantise_rows(
    rows: NDArray[np.float32], largest: int = LARGEST_WEIGHT
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Returns whole numbers up to `largest`, and the scale of each row, [rows, 1]."""
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / largest
    return np.rint(rows / scales).astype(np.int8), scales


def _int8_product(tokens: Any, kernel: NDArray[np.float32], high: float, negative_levels: int = 128) -> Any:
    """Multiplies tokens, rounded to 256 levels up to `high`, by a kernel of [outputs, inputs].

    It is written as a 1 × 1 convolution, which OpenVINO runs twice as fast as a matrix product on AVX2.
    """
    import openvino.opset13 as op

    limits = np.float32(-high * negative_levels / (255 - negative_levels)), np.float32(high)
    rounded = op.fake_quantize(tokens, *limits, *limits, 256)
    grid = op.transpose(op.reshape(rounded, [1, 1, -1, kernel.shape[1]], False), [0, 3, 1, 2])
    rows, scales = (op.constant(each[..., None, None]) for each in quantise_rows(kernel))
    result = op.convolution(
        grid, op.multiply(op.convert(rows, "f32"), scales), [1, 1], [0, 0], [0, 0], [1, 1]
    )
    return op.reshape(op.transpose(result, [0, 2, 3, 1]), [*list(tokens.shape)[:-1], -1], False)


def quantise_cnn(graph: Any, float_convolutions: int = 0) -> Any:
    """Quantises all but the first few convolutions with NNCF, which calibrates one range for each layer."""
    import nncf

    nncf.set_log_level(logging.WARNING)
    convolutions = [op.friendly_name for op in graph.get_ordered_ops() if op.get_type_name() == "Convolution"]
    pictures = _calibration_pictures(graph.input().shape[1])
    # NNCF draws its bars on standard output, which belongs to the command's result.
    with contextlib.redirect_stdout(io.StringIO()):
        return nncf.quantize(
            graph,
            nncf.Dataset(pictures[:, None]),
            subset_size=len(pictures),
            ignored_scope=nncf.IgnoredScope(names=convolutions[:float_convolutions]),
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
