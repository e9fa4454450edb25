"""Runs an exported encoder: a folder with an OpenVINO graph, and a spec of how photos are prepared for it."""

import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_embeddings.decoding import decode_square
from megusta_embeddings.documents import DocumentDetector

# Set before OpenVINO or NNCF can be imported: both report their use to Intel unless told not to.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

SPEC, GRAPH, WEIGHTS = "encoder.json", "encoder.xml", "encoder.bin"
LEARNED = "-learned-"  # in the key of an encoder whose weights were learned from one data set

_compile_lock = threading.Lock()


class EncoderSpec(msgspec.Struct, frozen=True):
    """The graph takes one RGB picture, [1, side, side, 3] from 0 to 255, and gives [1, width]."""

    key: str  # the name and a hash of the weights: vectors of equal keys may be mixed
    side: int
    margin: float  # the share of a photo that is trimmed from each edge
    width: int
    # The model whose text tower shares these vectors' space. Fine-tuning leaves that space.
    text_space: str | None = None

    def pixels(self, photo: bytes) -> NDArray[np.uint8]:
        """Decodes a photo into the picture that the graph takes."""
        return decode_square(photo, self.side, self.margin)


class Encoder:
    """Turns photos into vectors. Its runtime loads only with the first photo, and threads may share it."""

    batch = 1  # how many pictures it takes for `embed_pictures` to run at full speed

    def __init__(self, folder: Path) -> None:
        try:
            self.spec = msgspec.json.decode((folder / SPEC).read_bytes(), type=EncoderSpec)
        except (OSError, msgspec.DecodeError) as error:
            raise MegustaError(f"{folder} does not hold an exported encoder: {error}") from error
        self.folder = folder
        self.key, self.width = self.spec.key, self.spec.width
        self.name = self.key.partition("-")[0]
        self._compiled: Any = None
        self._detector = DocumentDetector.load(folder)

    def embed(self, photo: bytes) -> NDArray[np.float32]:
        """Returns the photo's vector, rounded to half precision so that the cache holds it exactly."""
        return self.embed_picture(self.spec.pixels(photo))

    def embed_picture(self, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Returns the rounded vector of a picture from `spec.pixels`."""
        return self.embed_pictures([picture])[0]

    def embed_pictures(self, pictures: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
        """Returns the rounded vector of each picture."""
        return [vector.astype(np.float16).astype(np.float32) for vector in self._vectors(pictures)]

    def are_documents(self, vectors: NDArray[Any]) -> NDArray[np.bool_]:
        """Marks the vectors of menus, receipts and the like. An encoder with no `text_space` marks none."""
        return self._detector(vectors) if self._detector else np.zeros(len(vectors), bool)

    def copy_to(self, folder: Path) -> None:
        """Copies the files without linking, so that damage to one version leaves the others whole."""
        shutil.copytree(self.folder, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)

    def _vectors(self, pictures: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
        return [_run(self._compile(), picture) for picture in pictures]

    def _compile(self) -> Any:
        with _compile_lock:
            if self._compiled is None:
                import openvino

                settings = {
                    "PERFORMANCE_HINT": "THROUGHPUT",  # several photos at once, each on cores of its own
                    "INFERENCE_PRECISION_HINT": "f32",  # or some processors would use bf16, and differ
                    "ENABLE_CPU_PINNING": False,  # serving workers would all pin to the same cores
                }
                compiled = openvino.Core().compile_model(self.folder / GRAPH, "CPU", settings)
                # OpenVINO's Python binding deadlocks if two threads make its first request together.
                _run(compiled, np.zeros((self.spec.side, self.spec.side, 3), np.uint8))
                self._compiled = compiled
            return self._compiled


def _run(compiled: Any, picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    request = compiled.create_infer_request()
    request.start_async(picture[np.newaxis].astype(np.float32))
    request.wait()
    return np.array(request.get_output_tensor().data[0])
