"""Keeps the encoders that are trained on the data, with their checkpoints, until a version has a copy."""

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
    """Each entry is a folder named by a hash of the data and settings, with a checkpoint or the result."""

    def __init__(self, home: Path) -> None:
        self._entries, self._vectors = home / "learning", PhotoFiles(home).vectors

    @contextmanager
    def locked_entry(self, key: str) -> Iterator[Path]:
        """Yields an entry's folder under its lock, waiting for any other process that holds it."""
        folder = self._entries / key
        with FileLock(folder / "lock"):
            os.utime(folder)
            yield folder

    def clear(self, versions: Iterable[Version], keep: int = 0) -> None:
        """Removes the idle entries but the `keep` latest, and the vectors of learned encoders now gone."""
        cached = list(self._vectors.glob(f"*{LEARNED}*"))
        last_used = {}
        for entry in self._entries.glob("*/"):
            with suppress(FileNotFoundError):  # cleared by another process
                last_used[entry] = entry.stat().st_mtime
        for entry in sorted(last_used, key=last_used.__getitem__, reverse=True)[keep:]:
            with suppress(Timeout), FileLock(entry / "lock", blocking=False):
                shutil.rmtree(entry, ignore_errors=True)
        keys = set()
        for folder in *last_used, *(version.folder for version in versions):
            with suppress(MegustaError):  # it has none
                keys.add(Encoder(folder / ENCODER).key)
        for folder in cached:
            if folder.name not in keys:
                shutil.rmtree(folder, ignore_errors=True)
