"""Defines what running one path on one device yields."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

SECONDS = 2.0  # for which a path is timed, at least


@dataclass(frozen=True)
class Measurement:
    """Holds a path's answers to fixed inputs, and how fast it ran."""

    answers: NDArray[Any]  # [rows, width]; each row is compared with the CPU's by their cosine
    per_second: float
    on_gpu: bool


def throughput(run: Callable[[], object], items: int) -> float:
    """Returns the items a second of `run`, which has run before, and so has nothing left to compile."""
    start, runs = time.perf_counter(), 0
    while not runs or time.perf_counter() - start < SECONDS:
        run()
        runs += 1
    return runs * items / (time.perf_counter() - start)
