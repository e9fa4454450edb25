"""Minimises a loss over a picture, by Adam or by L-BFGS, in pixels or in a Fourier basis."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from megusta_common.progress import track
from megusta_recommender.core.arrays import Floats
from megusta_training.backend import BACKEND, keras, to_numpy
from megusta_training.pixels.features import Tensor, ops

LBFGS_MEMORY = 40  # how many past steps L-BFGS estimates the curvature from

GradientFn = Callable[..., tuple[float, Floats]]
StepCallback = Callable[[Floats], bool]  # is shown the weights after each step, and says whether to stop
# A square root of the covariance of ImageNet's colours, from Olah, Mordvintsev and Schubert (2017).
COLOURS = np.array([[0.26, 0.09, 0.02], [0.27, 0.00, -0.05], [0.27, -0.09, 0.03]])


def with_gradient(loss: Callable[..., Tensor]) -> GradientFn:
    """Returns a function from arrays to the loss and its gradient by the first. Keras has no such call."""
    return _with_autograd(loss) if BACKEND == "torch" else _with_tape(loss)


def _with_autograd(loss: Callable[..., Tensor]) -> GradientFn:
    import torch

    def gradient_fn(*arguments: Any) -> tuple[float, Floats]:
        weights, *others = map(ops.convert_to_tensor, arguments)
        value = loss(weights.requires_grad_(), *others)
        return value.item(), to_numpy(*torch.autograd.grad(value, weights))

    return gradient_fn


def _with_tape(loss: Callable[..., Tensor]) -> GradientFn:
    import tensorflow as tf

    def with_tape(weights: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            value = loss(weights, *others)
        return value, tape.gradient(value, weights)

    compiled = tf.function(with_tape, autograph=False)

    def gradient_fn(*arguments: Any) -> tuple[float, Floats]:
        value, gradient = compiled(*arguments)
        return float(value), gradient.numpy()

    return gradient_fn


def adam(
    gradient_fn: GradientFn,
    start: Floats,
    steps: int,
    label: str,
    rate: float,
    watch: StepCallback = lambda _: False,
    constraint: Callable[[Tensor], Tensor] | None = None,
) -> Floats:
    """Takes up to `steps` steps of Adam from `start`, and returns the weights."""
    weights = keras.Variable(start)
    weights.constraint = constraint
    # A mean over all pixels has a tiny gradient by each, which the usual epsilon would swamp.
    optimizer = keras.optimizers.Adam(rate, epsilon=1e-12)
    for _ in track(range(steps), label):
        optimizer.apply([ops.convert_to_tensor(gradient_fn(start)[1])], [weights])
        if watch(start := np.array(weights.numpy())):
            break
    return start


def lbfgs(gradient_fn: GradientFn, start: Floats, steps: int, label: str, watch: StepCallback) -> Floats:
    """Takes up to `steps` steps of SciPy's L-BFGS from `start`, and returns the weights."""
    progress = iter(track(range(steps), label))
    next(progress)

    def unflatten(flat: Any) -> Floats:
        return np.asarray(flat, np.float32).reshape(start.shape)

    def value_and_gradient(flat: Any) -> tuple[float, Any]:
        value, gradient = gradient_fn(unflatten(flat))
        return value, gradient.ravel().astype(float)

    def after_step(flat: Any) -> None:
        next(progress, None)
        if watch(unflatten(flat)):
            raise StopIteration

    options = {"maxiter": steps, "maxcor": LBFGS_MEMORY, "ftol": 0, "gtol": 0}
    result = scipy.optimize.minimize(
        value_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", callback=after_step, options=options
    )
    list(progress)  # which clears the bar
    return unflatten(result.x)


class FourierBasis:
    """Parameterises a picture as a sum of waves in decorrelated colours.

    A CNN's gradient is mostly fine noise, and a step in this basis moves the coarse shapes as well (Olah,
    Mordvintsev and Schubert, 2017). A wave is scaled by its length, up to `longest_wave` pixels, to the power
    of `decay`. `colour` is the same kind of power for the colours: 0 weighs them alike, and 1 as `COLOURS`
    does.
    """

    def __init__(self, height: int, width: int, decay: float, colour: float, longest_wave: int) -> None:
        self.shape = (3, height, width)
        frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
        scale = np.maximum(frequency, 1 / longest_wave) ** -decay / np.sqrt(height * width)
        axes, spreads, _ = np.linalg.svd(COLOURS)
        self._scale = scale.astype(np.float32)
        self._to_rgb = (axes * (spreads / spreads[0]) ** colour).T.astype(np.float32)

    def pixels(self, weights: Tensor) -> Tensor:
        """Maps weights, [count, *shape], to pixels around zero, [count, height, width, 3]."""
        scaled = ops.multiply(weights, self._scale)
        # Hartley's form of the Fourier transform, in which a real picture has real weights.
        real, imaginary = ops.fft2((scaled, ops.zeros_like(scaled)))
        return ops.matmul(ops.transpose(real + imaginary, (0, 2, 3, 1)), self._to_rgb)
