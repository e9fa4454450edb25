"""Defines the settings of `inspect`. The command line reads its defaults here, without importing Keras."""

from collections.abc import Sequence
from dataclasses import dataclass

SMALLEST_SIZE = 32


@dataclass(frozen=True)
class InspectSettings:
    """Says which channels to visualise, at what size and for how many steps."""

    layers: Sequence[str] = ()  # by default, the ends of the last four blocks
    channels: Sequence[int] = ()  # of each layer; by default, a random `sample`
    sample: int = 8
    size: int = 128
    steps: int = 256
    seed: int = 0

    @property
    def draws(self) -> bool:
        return bool(self.channels or self.sample)
