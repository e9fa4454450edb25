"""What `stylize` and `inspect` can be told. The command line reads its defaults here, without Keras."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SMALLEST_SIDE = 32  # VGG halves a picture four times
THESIS_ITERATIONS = 1000
STUDY_SIZE = 256

Optimizer = Literal["lbfgs", "adam"]
Study = Literal["content", "style", "texture"]


@dataclass(frozen=True)
class StyleSettings:
    size: int = 512  # the longer side, at most
    strength: float = 1
    keep_colours: bool = False
    optimizer: Optimizer = "lbfgs"
    iterations: int | None = None  # so many at full size, in place of coarse to fine until it settles
    recogniser: Path | None = None  # the folder of one that picks the iteration
    strip: bool = False


@dataclass(frozen=True)
class InspectSettings:
    layers: Sequence[str] = ()  # by default, the ends of the last four blocks
    channels: Sequence[int] = ()  # of each layer; by default, a random `sample`
    sample: int = 8
    size: int = 128
    steps: int = 256
    seed: int = 0

    @property
    def draws(self) -> bool:
        return bool(self.channels or self.sample)
