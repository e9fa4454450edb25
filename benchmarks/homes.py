"""Finds the data sets, and trains one HOME for each with default settings, which a whole run shares."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from megusta_embeddings.files import photo_files
from megusta_recommender.data.dataset import Dataset

MEGUSTA = str(Path(sys.executable).with_name("megusta"))
_scratch = tempfile.TemporaryDirectory(prefix="megusta-bench-")


def data_sets(data: Path) -> list[Path]:
    """Returns the DATA folder of each set: NAME/train, where there is a NAME/test.csv beside it."""
    return [test.with_name("train") for test in sorted(data.glob("*/test.csv"))]


@functools.cache
def read_sets(data: Path) -> dict[Path, Dataset]:
    from megusta_recommender.data.reader import read_data  # not for the workers of a baseline's server

    return {folder: read_data(folder)[0] for folder in data_sets(data)}


def largest_set(data: Path) -> Path:
    return max(sets := read_sets(data), key=lambda folder: len(sets[folder].events))


def located_sets(data: Path) -> list[tuple[Path, Dataset]]:
    """Returns the sets whose restaurants have positions, the one with the most events first."""
    located = [
        (folder, dataset)
        for folder, dataset in read_sets(data).items()
        if any(restaurant.latitude is not None for restaurant in dataset.restaurants)
    ]
    return sorted(located, key=lambda each: -len(each[1].events))


def private_copy(home: Path) -> Path:
    return Path(shutil.copytree(home, tempfile.mkdtemp(dir=_scratch.name), dirs_exist_ok=True))


def most_photographed(data: Path) -> Path | None:
    """Returns the DATA folder with the most photos, if any has some."""
    sets = {folder: len(photo_files(folder / "photos")) for folder in data_sets(data)}
    return max(filter(sets.get, sets), key=sets.__getitem__, default=None)


def labelled_pictures(data: Path, pattern: str) -> Path | None:
    """Returns the first folder that matches, and has two subfolders or more with pictures right in them."""
    from megusta_training.pixels.pictures import FORMATS  # not for the workers of a baseline's server

    for folder in sorted(data.glob(pattern)):
        if len({file.parent for file in folder.glob("*/*") if file.suffix.lower() in FORMATS}) > 1:
            return folder
    return None


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak


def forget_peak_memory() -> None:
    """A process that this one starts would otherwise report this one's peak as its own."""
    Path("/proc/self/clear_refs").write_text("5")


def command(*arguments: str | Path) -> Cost:
    """Runs `megusta`, and returns its cost from start to exit."""
    forget_peak_memory()
    start = time.perf_counter()
    process = subprocess.Popen(
        [MEGUSTA, *arguments], stdout=subprocess.DEVNULL, env=os.environ | {"MEGUSTA_DATABASE": ""}
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1e3)


@functools.cache
def first_training(data: Path) -> tuple[Path, Cost]:
    home = Path(tempfile.mkdtemp(dir=_scratch.name))
    return home, command("train", data, "--home", home)


def trained(data: Path) -> Path:
    return first_training(data)[0]
