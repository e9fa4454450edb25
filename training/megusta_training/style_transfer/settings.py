"""Defines the settings of `stylize`. The command line reads its defaults here, without importing Keras."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SMALLEST_SIDE = 32  # VGG halves a picture four times
THESIS_ITERATIONS = 1000
STUDY_SIZE = 256
STRIP, SCORES = ".strip.jpg", ".scores.png"  # the endings of the files that are written beside a result

Optimizer = Literal["lbfgs", "adam"]
Study = Literal["content", "style", "texture"]


@dataclass(frozen=True)
class StyleSettings:
    """Holds the options of one run of `megusta stylize`."""

    size: int = 512  # the longer side, at most
    strength: float = 1
    keep_colours: bool = False
    optimizer: Optimizer = "lbfgs"
    iterations: int | None = None  # so many at full size, in place of coarse to fine until it settles
    recogniser: Path | None = None  # the folder of one that picks the iteration
    strip: bool = False
