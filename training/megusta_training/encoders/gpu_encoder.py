"""Embeds photos on a GPU, with the Keras network from which an encoder was exported.

It computes in float32, so its vectors differ from the export's only by what int8 rounds away.
"""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings.encoder import Encoder
from megusta_training.encoders.learned import load_network
from megusta_training.gpu import has_gpu

FEWEST_PHOTOS = 200  # a CPU embeds fewer in the time that Keras takes to start


def accelerated(encoder: Encoder, photos: int) -> Encoder:
    """Returns the same encoder on a GPU, if there is one and there are enough photos to pay for it."""
    return GpuEncoder(encoder.folder) if photos >= FEWEST_PHOTOS and has_gpu() else encoder


class GpuEncoder(Encoder):
    """Builds its network with the first photo. Threads decode side by side, and take turns on the GPU."""

    batch = 32

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._lock = threading.Lock()

    @cached_property
    def network(self) -> Any | None:
        """The Keras model, or None if it cannot be built."""
        try:
            network = load_network(self)
        except MegustaError as error:  # the export needs no pretrained weights, so a machine may lack them
            log.warning("%s Until then, photos are embedded on the CPU.", error)
            return None
        log.info("Embedding photos on the GPU")
        return network

    def _vectors(self, pictures: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
        with self._lock:
            if self.network is not None:
                batches = (pictures[at : at + self.batch] for at in range(0, len(pictures), self.batch))
                return [vector for batch in batches for vector in self._predict(self.network, batch)]
        return super()._vectors(pictures)

    def _predict(self, network: Any, pictures: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        # Always a full batch, as a GPU's libraries tune themselves anew for each shape.
        batch = np.zeros((self.batch, *pictures[0].shape), np.float32)
        batch[: len(pictures)] = pictures
        return np.asarray(network.predict_on_batch(batch)[: len(pictures)])
