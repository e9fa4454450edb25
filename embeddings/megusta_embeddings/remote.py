"""Runs an encoder on a cluster's workers, which are sent its graph and the photos and share no disk."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cluster import Cluster
from megusta_embeddings.decoding import PhotoError
from megusta_embeddings.encoder import Encoder

# A call costs the sender 3 ms, so one photo a call would keep only ten cores busy.
BATCH_PHOTOS, BATCH_BYTES = 32, 4_000_000

Vectors = list[NDArray[np.float32] | PhotoError]
Files = dict[str, NDArray[np.uint8]]  # by path; arrays, which a node's workers share without a copy

_loaded: dict[str, Encoder] = {}  # on a worker: the encoder that it ran last, by key


def embed_batch(encoder: Encoder, photos: list[bytes]) -> Vectors:
    """Returns each photo's vector, or the error that it raised. It runs here or on a worker."""
    pictures, errors = [], {}
    for number, photo in enumerate(photos):
        try:
            pictures.append(encoder.spec.pixels(photo))
        except PhotoError as error:
            errors[number] = error
    vectors = iter(encoder.embed_pictures(pictures))
    return [errors[number] if number in errors else next(vectors) for number in range(len(photos))]


class RemoteEncoder:
    def __init__(self, encoder: Encoder, cluster: Cluster) -> None:
        self._encoder, self._cluster, self._lock = encoder, cluster, threading.Lock()
        self._files: Any = None

    def embed_batch(self, photos: list[bytes]) -> Vectors:
        with self._lock:  # only now, as every vector may be in the cache
            self._files = self._files or self._cluster.shared(_read_files(self._encoder.folder))
        return self._cluster.start(_on_worker, self._encoder.key, self._files, photos)()


def batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Groups the paths into batches that are each worth one call to a worker."""
    batch: list[Path] = []
    size = 0
    for path in paths:
        batch.append(path)
        with suppress(OSError):  # it is named when it is read
            size += path.stat().st_size
        if len(batch) == BATCH_PHOTOS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_files(folder: Path) -> Files:
    return {str(f.relative_to(folder)): np.fromfile(f, np.uint8) for f in folder.rglob("*") if f.is_file()}


def _on_worker(key: str, files: Files, photos: list[bytes]) -> Vectors:
    if key not in _loaded:
        _loaded.clear()
        with tempfile.TemporaryDirectory(prefix="megusta-") as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                content.tofile(Path(folder, name))
            encoder = Encoder(Path(folder))
            side = encoder.spec.side
            encoder.embed_picture(np.zeros((side, side, 3), np.uint8))  # loads the graph, so its files can go
        _loaded[key] = encoder
    return embed_batch(_loaded[key], photos)
