"""Going down a loss's gradient, by Adam or by L-BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import track
from megusta_recommender.model.arrays import Floats
from megusta_training.backend import keras
from megusta_training.vision.layers import Tensor

MEMORY = 40  # how many past steps L-BFGS estimates the curvature from

Slope = Callable[..., tuple[float, Floats]]
Watcher = Callable[[Floats], bool]  # is shown the weights after each step, and says whether to stop


def differentiated(loss: Callable[..., Tensor]) -> Slope:
    """The loss with its gradient by the first argument. Keras has no backend-neutral call for this."""
    if keras.backend.backend() != "tensorflow":
        raise MegustaError("Optimising pixels needs Keras on TensorFlow. Unset KERAS_BACKEND.")
    import tensorflow as tf

    def taped(weights: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            value = loss(weights, *others)
        return value, tape.gradient(value, weights)

    compiled = tf.function(taped, autograph=False)

    def slope(*arguments: Any) -> tuple[float, Floats]:
        value, gradient = compiled(*arguments)
        return float(value), gradient.numpy()

    return slope


def adam(
    slope: Slope,
    start: Floats,
    steps: int,
    label: str,
    rate: float,
    watch: Watcher = lambda _: False,
    constraint: Callable[[Tensor], Tensor] | None = None,
) -> Floats:
    weights = keras.Variable(start)
    weights.constraint = constraint
    # A mean over all pixels has a tiny gradient by each, which the usual epsilon would swamp.
    optimizer = keras.optimizers.Adam(rate, epsilon=1e-12)
    for _ in track(range(steps), label):
        optimizer.apply([slope(start)[1]], [weights])
        if watch(start := np.array(weights.numpy())):
            break
    return start


def lbfgs(slope: Slope, start: Floats, steps: int, label: str, watch: Watcher) -> Floats:
    progress = iter(track(range(steps), label))
    next(progress)

    def shaped(flat: Any) -> Floats:
        return np.asarray(flat, np.float32).reshape(start.shape)

    def evaluated(flat: Any) -> tuple[float, Any]:
        value, gradient = slope(shaped(flat))
        return value, gradient.ravel().astype(float)

    def stepped(flat: Any) -> None:
        next(progress, None)
        if watch(shaped(flat)):
            raise StopIteration

    options = {"maxiter": steps, "maxcor": MEMORY, "ftol": 0, "gtol": 0}
    found = scipy.optimize.minimize(
        evaluated, start.ravel(), jac=True, method="L-BFGS-B", callback=stepped, options=options
    )
    list(progress)  # which clears the bar
    return shaped(found.x)
