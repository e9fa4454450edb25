"""Trains on and serves ten million generated events with cached photo vectors, beside a tenth as many."""

import tempfile
import time
from pathlib import Path

from benchmarks import homes
from benchmarks.generated import write_cities
from benchmarks.load import lists_on, load, side_by_side
from benchmarks.server import serving
from benchmarks.table import Row
from megusta_recommender.registry.home import Home

EVENTS = 10_000_000
REVIEWS, ORDERS = 0.3, 0.56  # shares of them. The orders bring the rest, as clicks, saves and dismissals.
MOST_MEGABYTES = 12_000


def run(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        (_, small), (home, large) = (training(Path(scratch), events) for events in (EVENTS // 10, EVENTS))
        size, tenth = f"{EVENTS:,} events", "a tenth of the data"
        most = MOST_MEGABYTES / small.megabytes
        return [
            Row(f"`train` on {size}", large.seconds, tenth, small.seconds, "s", at_most=12),
            Row("its peak memory", large.megabytes, tenth, small.megabytes, "MB", at_most=most),
            *served(home, max(sets := homes.read_sets(data), key=lambda folder: len(sets[folder].user_ids))),
        ]


def training(scratch: Path, events: int) -> tuple[Path, homes.Cost]:
    data, home = scratch / f"data-{events}", scratch / f"home-{events}"
    write_cities(data, Home(home), events // 100, int(REVIEWS * events), int(ORDERS * events))
    return home, homes.command("train", data, "--home", home)


def served(home: Path, real: Path) -> list[Row]:
    real_home, name = homes.trained(real), real.parent.name
    start = time.perf_counter()
    with serving(real_home) as small:
        between = time.perf_counter()
        with serving(home) as large:
            ready = time.perf_counter() - between
            ours, theirs = side_by_side((large, lists_on(home)), (small, lists_on(real_home)))
            load(large, lists_on(home), 15)
            resident = max(worker.memory_info().rss for worker in large.workers())
            written = max(sum(each.anonymous for each in worker.memory_maps()) for worker in large.workers())
    return [
        Row("`/v1/recommendations` on it", ours, f"on {name}", theirs, "requests/s", at_least=0.5),
        Row("`serve` on it, until ready", ready, f"on {name}", between - start, "s"),
        Row("what a worker cannot share", written / 1e6, "all that it has resident", resident / 1e6, "MB"),
    ]
