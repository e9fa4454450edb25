"""The data sets, and one HOME for each, trained with default settings and shared by a run."""

import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from megusta_recommender.data.dataset import Dataset

MEGUSTA = str(Path(sys.executable).with_name("megusta"))
_scratch = tempfile.TemporaryDirectory(prefix="megusta-bench-")


def data_sets(data: Path) -> list[Path]:
    """The DATA folder of each set: NAME/train, where there is a NAME/test.csv beside it."""
    return [test.with_name("train") for test in sorted(data.glob("*/test.csv"))]


def located_sets(data: Path) -> Iterator[tuple[Path, Dataset]]:
    """Those whose restaurants have positions."""
    from megusta_recommender.data.reader import read_data  # not for the workers of a baseline's server

    for folder in data_sets(data):
        dataset, _ = read_data(folder)
        if any(place.latitude is not None for place in dataset.restaurants):
            yield folder, dataset


def private_copy(home: Path) -> Path:
    return Path(shutil.copytree(home, tempfile.mkdtemp(dir=_scratch.name), dirs_exist_ok=True))


@functools.cache
def trained(data: Path) -> Path:
    home = Path(tempfile.mkdtemp(dir=_scratch.name))
    subprocess.run([MEGUSTA, "train", data, "--home", home, "--database="], check=True)
    return home
