"""Feeds examples to Keras a batch at a time. Given whole arrays, it would hold several copies of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Rows
from megusta_training.backend import BACKEND, devices, keras


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Calls `load` on `size` of the `rows` for each device, while threads prefetch the next batches."""

    def __init__(self, rows: Rows, size: int, load: Callable[[Rows], Any], workers: int = 4) -> None:
        # On PyTorch, Keras reads ahead to build the loss, and what threads had fetched would be served twice.
        super().__init__(workers=1 if BACKEND == "torch" else workers, max_queue_size=8)
        self.rows, self.size, self.load = rows, size * len(devices()), load

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __getitem__(self, number: int) -> Any:
        # The last is filled up from the first rows, so that no device is left with none.
        start = number * self.size
        count = min(self.size, math.ceil((len(self.rows) - start) / len(devices())) * len(devices()))
        return self.load(self.rows.take(range(start, start + count), mode="wrap"))

    def predict(self, model: Any) -> NDArray[Any]:
        """Returns the model's output for each of `rows`, in their order."""
        return np.asarray(model.predict(self, verbose=0)[: len(self.rows)])


class ShuffledBatches(Batches):
    """Batches `count` examples that are in memory, in a new order each epoch."""

    def __init__(self, count: int, size: int, load: Callable[[Rows], Any], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        super().__init__(self.rng.permutation(count), size, load, workers=1)

    def on_epoch_end(self) -> None:
        self.rows = self.rng.permutation(self.rows)
