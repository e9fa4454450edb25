"""The part of HOME where encoders learn from the data, before a version has a copy of them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from megusta_common.errors import MegustaError
from megusta_embeddings.encoder import LEARNED, Encoder
from megusta_recommender.registry.photo_files import PhotoFiles
from megusta_recommender.registry.version import Version

ENCODER, CHECKPOINT = "encoder", "checkpoint.safetensors"


class EncoderCache:
    """A bench is a folder named by a hash of the data and settings. It holds a checkpoint, or the result."""

    def __init__(self, home: Path) -> None:
        self._benches, self._vectors = home / "learning", PhotoFiles(home).vectors

    @contextmanager
    def bench(self, subject: str) -> Iterator[Path]:
        """Waits for whoever else is at it."""
        folder = self._benches / subject
        with FileLock(folder / "lock"):
            os.utime(folder)
            yield folder

    def clear(self, versions: Iterable[Version], keep: int = 0) -> None:
        """Removes the idle benches but the `keep` latest, and the vectors of learned encoders now gone."""
        cached = list(self._vectors.glob(f"*{LEARNED}*"))
        used = {}
        for bench in self._benches.glob("*/"):
            with suppress(FileNotFoundError):  # cleared by another process
                used[bench] = bench.stat().st_mtime
        for bench in sorted(used, key=used.__getitem__, reverse=True)[keep:]:
            with suppress(Timeout), FileLock(bench / "lock", blocking=False):
                shutil.rmtree(bench, ignore_errors=True)
        keys = set()
        for folder in *used, *(version.folder for version in versions):
            with suppress(MegustaError):  # it has none
                keys.add(Encoder(folder / ENCODER).key)
        for folder in cached:
            if folder.name not in keys:
                shutil.rmtree(folder, ignore_errors=True)
