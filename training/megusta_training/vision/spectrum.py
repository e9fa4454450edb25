"""Pixels as a sum of waves in uncorrelated colours (Olah, Mordvintsev and Schubert, 2017).

A CNN's gradient is mostly fine noise. A step in these terms moves the coarse shapes as well.
"""

import numpy as np

from megusta_training.vision.layers import Tensor, ops

# A square root of the covariance of ImageNet's colours, as that paper measured it.
COLOURS = np.array([[0.26, 0.09, 0.02], [0.27, 0.00, -0.05], [0.27, -0.09, 0.03]])


class Spectrum:
    """A wave is scaled by its length, up to `longest_wave` pixels, to the power of `decay`.

    `colour` is the like power for the colours: 0 weighs them alike, and 1 as `COLOURS` does.
    """

    def __init__(self, height: int, width: int, decay: float, colour: float, longest_wave: int) -> None:
        self.shape = (3, height, width)
        frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width))
        scale = np.maximum(frequency, 1 / longest_wave) ** -decay / np.sqrt(height * width)
        axes, spreads, _ = np.linalg.svd(COLOURS)
        self._scale = scale.astype(np.float32)
        self._to_rgb = (axes * (spreads / spreads[0]) ** colour).T.astype(np.float32)

    def pixels(self, weights: Tensor) -> Tensor:
        """[count, height, width, 3] around zero, from [count, *shape]."""
        scaled = weights * self._scale
        # Hartley's form of the Fourier transform, in which a real picture has real weights.
        real, imaginary = ops.fft2((scaled, ops.zeros_like(scaled)))
        return ops.matmul(ops.transpose(real + imaginary, (0, 2, 3, 1)), self._to_rgb)
