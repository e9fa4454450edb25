"""One HOME for each data set, trained with default settings and shared by the benchmarks of a run."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

MEGUSTA = str(Path(sys.executable).with_name("megusta"))
_scratch = tempfile.TemporaryDirectory(prefix="megusta-bench-")


@functools.cache
def trained(data: Path) -> Path:
    home = Path(tempfile.mkdtemp(dir=_scratch.name))
    subprocess.run([MEGUSTA, "train", data, "--home", home], check=True)
    return home
