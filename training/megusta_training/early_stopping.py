"""Early stopping, for the ranker's networks and for the photo encoders alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_training.backend import keras


class EarlyStopping(keras.callbacks.Callback):  # type: ignore[misc]
    """Stops `fit` after `patience` epochs without improvement, and restores the best weights.

    Unlike in Keras' own callback, the starting weights compete too. `history` holds the monitored metric
    for them and then for each epoch so far, and `best_weights` are those of its lowest value. `metric`
    computes the next value from an epoch's logs. Given another run's history as `rival`, it also stops,
    from the second epoch on, as soon as it is no better than that run was at the same epoch.
    """

    def __init__(
        self,
        metric: Callable[[dict[str, float]], float],
        history: list[float],
        best_weights: list[NDArray[Any]],
        patience: int,
        rival: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.metric, self.history, self.best_weights = metric, history, best_weights
        self.patience, self.rival = patience, rival

    def should_stop(self) -> bool:
        epochs = len(self.history) - 1
        trailing = self.rival and epochs > 1 and min(self.history) >= min(self.rival[: epochs + 1])
        return bool(trailing or epochs - np.argmin(self.history) >= self.patience)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        value = float(np.nan_to_num(self.metric(logs), nan=np.finfo(float).max))
        if value < min(self.history):
            self.best_weights = self.model.get_weights()
        self.history.append(value)
        self.model.stop_training = self.should_stop()

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        self.model.set_weights(self.best_weights)
