"""A generated catalogue of 100,000 restaurants, trained and served beside one a tenth its size."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.homes import MEGUSTA
from benchmarks.load import lists_for, load
from benchmarks.server import serving
from benchmarks.table import Row
from megusta_training.sample_city import write_sample_city

RESTAURANTS = 100_000
REVIEWS_EACH = 10


@dataclass(frozen=True)
class Cost:
    seconds: float
    training_megabytes: float
    requests_a_second: float
    worker_megabytes: float  # its own and its share of the mapped model


def run(data: Path) -> list[Row]:
    small, large = cost(RESTAURANTS // 10), cost(RESTAURANTS)
    size, tenth = f"{RESTAURANTS:,} generated restaurants", "a tenth of the data"
    return [
        Row(f"`train` on {size}", large.seconds, tenth, small.seconds, "seconds"),
        Row("its peak memory", large.training_megabytes, tenth, small.training_megabytes, "MB"),
        Row(
            f"`/v1/recommendations` on {size}",
            large.requests_a_second,
            tenth,
            small.requests_a_second,
            "requests/s",
        ),
        Row(
            "a worker's proportional memory after that",
            large.worker_megabytes,
            tenth,
            small.worker_megabytes,
            "MB",
        ),
    ]


def cost(restaurants: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        data, home = Path(scratch, "data"), Path(scratch, "home")
        write_sample_city(
            data, users=restaurants, restaurants=restaurants, reviews=REVIEWS_EACH * restaurants, photos=0
        )
        start = time.perf_counter()
        training = subprocess.Popen([MEGUSTA, "train", data, "--home", home])
        _, status, usage = os.wait4(training.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise RuntimeError(f"Training on {restaurants:,} restaurants failed.")
        with serving(home) as server:
            rate = load(server, lists_for(f"u{number}" for number in range(1, restaurants + 1)), 15).rate
            worker = max(worker.memory_full_info().pss for worker in server.workers())
    return Cost(seconds, usage.ru_maxrss / 1e3, rate, worker / 1e6)
