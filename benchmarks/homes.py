"""The data sets, and one HOME for each, trained with default settings and shared by a run."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

MEGUSTA = str(Path(sys.executable).with_name("megusta"))
_scratch = tempfile.TemporaryDirectory(prefix="megusta-bench-")


def data_sets(data: Path) -> list[Path]:
    """The DATA folder of each set: NAME/train, where there is a NAME/test.csv beside it."""
    return [test.with_name("train") for test in sorted(data.glob("*/test.csv"))]


@functools.cache
def trained(data: Path) -> Path:
    home = Path(tempfile.mkdtemp(dir=_scratch.name))
    subprocess.run([MEGUSTA, "train", data, "--home", home, "--database="], check=True)
    return home
