"""Reads ten million generated reviews with our reader and with pyarrow, each in a process of its own.

python -m benchmarks.reading [REVIEWS]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.homes import forget_peak_memory
from benchmarks.table import Row, markdown
from megusta_recommender.data.reader import read_data

REVIEWS = 10_000_000


def write_reviews(file: Path, reviews: int, as_orders: bool = False) -> None:
    """Writes reviews like Yelp's: ids of 22 characters, times in seconds, a long tail of users, no order.

    Orders have an id, a status and a local time in place of a rating, and three in four are returns.
    """
    random = np.random.default_rng(0)

    def ids(distinct: int) -> pa.Array:
        letters = random.choice(np.frombuffer(b"abcdefghijklmnopqrstuvwxyz0123456789", "S1"), (distinct, 22))
        rows = (distinct * random.random(reviews) ** 2).astype(np.int64)
        return pa.array(letters.view("S22").ravel()).cast(pa.string()).take(rows)

    columns = {
        "user_id": ids(reviews // 10),
        "restaurant_id": ids(reviews // 100),
        "rating": random.integers(1, 6, reviews),
        "date": pa.array(random.integers(1.2e9, 1.7e9, reviews), pa.timestamp("s")),
    }
    if as_orders:
        pairs = random.integers(reviews // 4, size=reviews)
        columns = {
            "order_id": random.permutation(reviews) + 10**9,
            "user_id": columns["user_id"].take(pairs),
            "restaurant_id": columns["restaurant_id"].take(pairs),
            "status": pa.array(["delivered", "cancelled"]).take((random.random(reviews) < 0.03).astype(int)),
            "date": pc.binary_join_element_wise(columns["date"].cast(pa.string()), "-04:00", ""),
        }
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(quoting_style="none"))


def ours(file: Path) -> None:
    read_data(file)


def parse(file: Path) -> None:
    pyarrow.csv.read_csv(file)


def same_job(file: Path) -> None:
    """pyarrow's own way to our result: ids numbered, and the latest review of each pair."""
    table = pyarrow.csv.read_csv(file)
    for at, name in enumerate(("user_id", "restaurant_id")):
        table = table.set_column(at, name, table[name].dictionary_encode().combine_chunks().indices)
    pairs = table.sort_by("date").group_by(["user_id", "restaurant_id"], use_threads=False)
    pairs.aggregate([("rating", "last"), ("date", "last")])


def measure(read: Callable[[Path], None], file: Path) -> tuple[float, float]:
    """Seconds, and the process's peak in megabytes."""
    start = time.perf_counter()
    read(file)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def run(data: Path, reviews: int = REVIEWS) -> list[Row]:
    forget_peak_memory()
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        file = Path(folder) / "reviews.csv"
        pool.apply(write_reviews, (file, reviews))
        best = {
            read: min(pool.apply(measure, (read, file)) for _ in range(2)) for read in (ours, parse, same_job)
        }
        pool.apply(write_reviews, (orders := file.with_name("orders.csv"), reviews, True))
        with_repeats = min(pool.apply(measure, (ours, orders)) for _ in range(2))
    units = list(enumerate(("s", "MB at peak")))
    baselines = {"pyarrow, parsing only": parse, "pyarrow, numbering ids and dropping repeats too": same_job}
    return [
        Row(
            f"read {reviews:,} reviews from CSV",
            best[ours][at],
            baseline,
            best[read][at],
            unit,
            at_most=2 if (read, at) == (parse, 0) else None,
        )
        for baseline, read in baselines.items()
        for at, unit in units
    ] + [
        Row(f"read {reviews:,} orders from CSV", with_repeats[at], "as many reviews", best[ours][at], unit)
        for at, unit in units
    ]


if __name__ == "__main__":
    print(markdown(run(Path(), *map(int, sys.argv[1:]))))
