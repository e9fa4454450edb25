"""An encoder on a cluster's workers. They are sent its graph and each photo, and read no file of ours."""

import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cluster import Cluster
from megusta_embeddings.encoder import Encoder

Files = dict[str, NDArray[np.uint8]]  # by name; arrays, which a node's workers share without a copy

_loaded: dict[str, Encoder] = {}  # on a worker: the encoder that it ran last, by key


class RemoteEncoder(Encoder):
    def __init__(self, folder: Path, cluster: Cluster) -> None:
        super().__init__(folder)
        self._cluster, self._sending = cluster, threading.Lock()
        self._files: Any = None

    def embed(self, photo: bytes) -> NDArray[np.float32]:
        with self._sending:  # only now, as every vector may be in the cache
            self._files = self._files or self._cluster.shared(self._packed())
        return self._cluster.start(_embed, self.key, self._files, photo)()

    def _packed(self) -> Files:
        with tempfile.TemporaryDirectory(prefix="megusta-") as folder:
            self.copy_to(Path(folder))
            return {file.name: np.fromfile(file, np.uint8) for file in Path(folder).iterdir()}


def _embed(key: str, files: Files, photo: bytes) -> NDArray[np.float32]:
    if key in _loaded:
        return _loaded[key].embed(photo)
    _loaded.clear()
    with tempfile.TemporaryDirectory(prefix="megusta-") as folder:
        for name, content in files.items():
            content.tofile(Path(folder, name))
        encoder = Encoder(Path(folder))
        vector = encoder.embed(photo)  # which loads the graph, so that its files can go
    _loaded[key] = encoder
    return vector
