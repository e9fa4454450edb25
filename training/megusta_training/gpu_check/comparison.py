"""Runs each path here, and where that used a GPU, again in a process that sees none."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.core.arrays import unit
from megusta_training.gpu_check.measurement import Measurement


@dataclass(frozen=True)
class Check:
    """Says what a path's throughput counts, and the least cosine with the CPU's answers that passes."""

    unit: str
    least_cosine: float


# By the name of their function in `paths`.
CHECKS = {
    "ranker": Check("examples", 0.9),
    "embedding": Check("photos", 0.98),
    "finetuning": Check("photos", 0.9),
    "autoencoder": Check("photos", 0.9),
    "pixels": Check("pictures", 0.99),
    "index": Check("queries", 0.9),
}


@dataclass(frozen=True)
class Result:
    """Holds one path's outcome, and its throughput on each device where it ran."""

    path: str
    outcome: Literal["agrees", "differs", "failed", "skipped", "not compared"]
    reason: str
    cpu_per_second: float | None = None
    gpu_per_second: float | None = None

    def __str__(self) -> str:
        rates = {"CPU": self.cpu_per_second, "GPU": self.gpu_per_second}
        timed = ", ".join(f"{rate:,.1f} on the {device}" for device, rate in rates.items() if rate)
        speed = f" {CHECKS[self.path].unit.capitalize()} a second: {timed}." if timed else ""
        return f"{self.path:<12} {self.outcome}: {self.reason.rstrip('.')}.{speed}"


def check_paths(paths: Sequence[str], encoder: str) -> Iterator[Result]:
    """Yields each path's result. One that fails does not stop the rest."""
    if unknown := [path for path in paths if path not in CHECKS]:
        raise MegustaError(f"There is no path called {unknown[0]!r}. Choose from: {', '.join(CHECKS)}.")
    spawn, no_gpu = multiprocessing.get_context("spawn"), ("CUDA_VISIBLE_DEVICES", "")
    with ProcessPoolExecutor(1, spawn, os.putenv, no_gpu) as cpu:  # its process starts with the first call
        for path in paths:
            yield _check(path, encoder, lambda *given: cpu.submit(measure, *given).result())


def measure(path: str, encoder: str) -> Measurement:
    """Runs one path in this process."""
    from megusta_training.gpu_check import paths

    measurement: Measurement = getattr(paths, path)(encoder)
    return measurement


def compare(path: str, cpu: Measurement, gpu: Measurement) -> Result:
    """Judges a GPU's answers by the row that is least like the CPU's. NaN is like nothing."""
    ours, theirs = (unit(each.answers.astype(np.float32)) for each in (cpu, gpu))
    cosine, least = float((ours * theirs).sum(axis=1).min()), CHECKS[path].least_cosine
    reason = f"a cosine of {cosine:.4f} with the CPU's answers, where {least} passes"
    return Result(path, "agrees" if cosine >= least else "differs", reason, cpu.per_second, gpu.per_second)


def _check(path: str, encoder: str, measure_on_cpu: Callable[[str, str], Measurement]) -> Result:
    try:
        here = measure(path, encoder)
        if not here.on_gpu:
            return Result(path, "not compared", "it ran without a GPU", here.per_second)
        return compare(path, measure_on_cpu(path, encoder), here)
    except ModuleNotFoundError as error:
        return Result(path, "skipped", f"{error.name} is not installed")
    except MegustaError as error:  # no weights, or no backend
        return Result(path, "skipped", str(error))
    except Exception as error:  # each library has its own
        log.exception("%s failed", path)
        return Result(path, "failed", type(error).__name__)
