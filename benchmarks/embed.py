"""Times `megusta embed` whole, beside the same weights in float, and beside Pillow on large photos."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks import homes
from benchmarks.table import GOAL, Row
from megusta_common.threads import thread_map
from megusta_embeddings.cache import THREADS
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import unit
from megusta_training.encoders import DEFAULT, exported, network

SAMPLE = 192  # photos given to a baseline: enough for a steady rate
PAIRS = 48  # of those, embedded by each runtime in turn
BATCH = 16
LARGE, LARGE_PHOTOS = (4000, 3000), 600
A_SECOND = "photos/s"


def run(data: Path) -> list[Row]:
    if not (folder := homes.most_photographed(data)):
        return []
    exported(DEFAULT)  # done once for a machine, so not timed
    rate, paths, vectors = embedded(folder / "photos")
    sample = np.random.default_rng(0).permutation(len(paths))[:SAMPLE]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        floats, on_onnx, on_keras, in_turn = fresh.submit(in_float, [*map(Path, paths[sample])]).result()
    cosine = float((unit(vectors[sample]) * unit(floats)).sum(axis=1).mean())
    work = f"`megusta embed` on {folder.parent.name}, start-up and decoding included"
    return [
        Row(work, rate, "float on ONNX Runtime, warm, with decoding", on_onnx, A_SECOND, at_least=2),
        Row(work, rate, "Keras `predict`, warm, without decoding", on_keras, A_SECOND, at_least=2),
        Row(
            "one photo, warm",
            in_turn[0],
            "float on ONNX Runtime, in turn",
            in_turn[1],
            "photos a CPU second",
            at_least=2,
        ),
        Row("its vectors against those in float", cosine, GOAL, 0.99, "mean cosine", at_least=1),
        *on_large_photos(photo_files(folder / "photos")),
    ]


def embedded(photos: Path) -> tuple[float, NDArray[np.str_], NDArray[np.float32]]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = homes.command("embed", photos, "--out", out := Path(scratch, "vectors.npz")).seconds
        with np.load(out) as arrays:
            return len(arrays["paths"]) / seconds, arrays["paths"], arrays["vectors"]


def timed(work: Callable[[Path], Any], paths: Sequence[Path], threads: int) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    results = list(thread_map(work, paths, threads))
    return len(paths) / (time.perf_counter() - start), results


def in_float(paths: list[Path]) -> tuple[NDArray[np.float32], float, float, list[float]]:
    """Returns the vectors, the rates of ONNX Runtime and of Keras, and ours beside the first in turn."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # training turns it off, but convolutions are faster with it
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model, encoder = network(DEFAULT), exported(DEFAULT)
    spec = encoder.spec
    pictures = np.array([spec.pixels(path.read_bytes()) for path in paths], np.float32)
    model.predict(pictures[: 2 * BATCH], batch_size=BATCH, verbose=0)
    start = time.perf_counter()
    model.predict(pictures, batch_size=BATCH, verbose=0)
    on_keras = len(pictures) / (time.perf_counter() - start)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a photo on each core, as we do it
    with tempfile.TemporaryDirectory() as scratch:
        model.export(file := f"{scratch}/float.onnx", format="onnx", verbose=False)
        session = onnxruntime.InferenceSession(file, options)

    def vector(path: Path) -> NDArray[np.float32]:
        picture = spec.pixels(path.read_bytes())[None].astype(np.float32)
        return session.run(None, {session.get_inputs()[0].name: picture})[0][0]

    vector(paths[0])
    on_onnx, vectors = timed(vector, paths, THREADS)
    in_turn = rates_in_turn([lambda path: encoder.embed(path.read_bytes()), vector], paths[:PAIRS])
    return np.array(vectors), on_onnx, on_keras, in_turn


def rates_in_turn(rivals: Sequence[Callable[[Path], Any]], paths: Sequence[Path]) -> list[float]:
    """Returns each one's median rate in CPU time. They alternate, so a busy machine slows them alike."""

    def seconds(work: Callable[[Path], Any], path: Path) -> float:
        start = time.process_time()
        work(path)
        return time.process_time() - start

    return list(1 / np.median([[seconds(work, path) for work in rivals] for path in paths], axis=0))


def on_large_photos(small: list[Path]) -> list[Row]:
    def decode(path: Path) -> None:
        with Image.open(path) as image:
            image.load()

    with tempfile.TemporaryDirectory() as scratch:
        write_mosaics(Path(scratch), small)
        paths = photo_files(Path(scratch))
        megabytes = np.mean([path.stat().st_size for path in paths]) / 1e6
        rate, alone, shared = (
            embedded(Path(scratch))[0],
            *(timed(decode, paths[:120], n)[0] for n in (1, THREADS)),
        )
    work = f"`megusta embed` on {LARGE_PHOTOS} JPEGs of 12 megapixels and {megabytes:.1f} MB"
    return [
        Row(work, rate, "Pillow's full decode alone", alone, A_SECOND, at_least=2),
        Row(work, rate, "the same on every core", shared, A_SECOND),
    ]


def write_mosaics(folder: Path, small: list[Path]) -> None:
    """Writes mosaics of real photos, saved so as to give files about as large as a phone's."""
    rng, mosaics, (width, height) = np.random.default_rng(0), 10, (500, 750)
    for number in range(mosaics):
        mosaic = Image.new("RGB", LARGE)
        for left in range(0, LARGE[0], width):
            for top in range(0, LARGE[1], height):
                with Image.open(small[rng.integers(len(small))]) as tile:
                    mosaic.paste(tile.resize((width, height)), (left, top))
        mosaic.save(first := folder / f"{number}.jpg", quality=95)
        for copy in range(1, LARGE_PHOTOS // mosaics):
            (folder / f"{number}-{copy}.jpg").write_bytes(first.read_bytes() + str(copy).encode())
