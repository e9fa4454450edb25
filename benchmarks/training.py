"""Times `train` beside the thesis' network under plain Keras, and a retraining with a few new photos."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import homes
from benchmarks.table import Row
from megusta_recommender.data.dataset import is_like
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home

WIDTH, EPOCHS, BATCH = 512, 10, 512
TIMED_STEPS = 100  # of the baseline, whose every step costs the same
NEW_SHARE = 0.01


def run(data: Path) -> list[Row]:
    largest = homes.largest_set(data)
    ours = homes.first_training(largest)[1].seconds
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        theirs = fresh.submit(thesis_seconds, largest).result()
    baseline = "a plain Keras network"
    rows = [Row(f"`train` on {largest.parent.name}", ours, baseline, theirs, "s", at_most=0.5)]
    if folder := homes.most_photographed(data):
        none, some = retraining(folder, 0), retraining(folder, NEW_SHARE)
        work = f"`train` on {folder.parent.name} after {NEW_SHARE:.0%} new photos"
        rows.append(Row(work, some, "the same with none new", none, "s", at_most=1.1))
    return rows


def retraining(data: Path, new_share: float) -> float:
    """Returns the seconds to retrain in a HOME that has lost this share of its vectors and thumbnails."""
    home = Home(homes.private_copy(homes.trained(data)))
    digests = sorted(home.photos.digests())
    home.photos.remove(digests[: round(new_share * len(digests))])
    return homes.command("train", data, "--home", home.path).seconds


def thesis_seconds(data: Path) -> float:
    """Estimates the thesis' training time, with no start-up, reading, validation or export."""
    from benchmarks.serving import thesis_network

    dataset = read_data(data)[0]
    reviews = dataset.reviews[np.random.default_rng(0).permutation(len(dataset.reviews))]
    model = thesis_network(len(dataset.user_ids), len(dataset.restaurants), WIDTH)
    model.compile("adam", "binary_crossentropy")

    def fit(count: int) -> float:
        some, start = reviews[np.arange(min(count, len(reviews)))], time.perf_counter()
        model.fit([some.user, some.restaurant], is_like(dataset.scale.centred(some.rating)), BATCH, verbose=0)
        return (time.perf_counter() - start) / len(some)

    fit(3 * BATCH)
    return fit(TIMED_STEPS * BATCH) * len(reviews) * EPOCHS
