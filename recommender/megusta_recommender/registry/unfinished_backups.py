"""Keeps a running backup's copy of the store in HOME, so that erasure reaches what a killed one leaves."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from megusta_common.files import file_lock

_DRAFT = "draft"  # holds the path of the unfinished archive


class UnfinishedBackups:
    def __init__(self, home: Path) -> None:
        self._path, self._lock = home / "backing-up", home / "backup.lock"

    @contextmanager
    def folder(self, draft: Path) -> Iterator[Path]:
        """Yields a new scratch folder. Whatever clears it after a kill also removes `draft`."""
        self.clear()
        try:
            with file_lock(self._lock, shared=True):
                (folder := self._path / secrets.token_hex(4)).mkdir(mode=0o700, parents=True)
                try:
                    (folder / _DRAFT).write_bytes(os.fsencode(draft.absolute()))
                    yield folder
                finally:
                    shutil.rmtree(folder, ignore_errors=True)
        finally:
            self.clear()

    def clear(self) -> None:
        """Removes what killed backups left, unless one is running, which does so when it ends."""
        if self._path.exists():
            with suppress(OSError), file_lock(self._lock, patience=0):
                for note in self._path.glob(f"*/{_DRAFT}"):
                    if (draft := Path(os.fsdecode(note.read_bytes()))).suffix == ".draft":
                        with suppress(OSError):
                            draft.unlink()
                shutil.rmtree(self._path, ignore_errors=True)
