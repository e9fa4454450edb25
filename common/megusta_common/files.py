"""Locks files, and writes them so that a kill or a power cut leaves the old content or the new."""

import errno
import fcntl
import math
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def flush(path: Path) -> None:
    """Syncs a file's content, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def set_time(path: Path, seconds: float) -> None:
    """Sets a file's modification time, unless it is later already. A missing file is made."""
    if not path.exists() or path.stat().st_mtime < seconds:
        path.touch()
        os.utime(path, (seconds, seconds))


def cache_folder() -> Path:
    """Returns the folder for all that this machine can fetch or make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "megusta"


def draft_of(path: Path) -> Path:
    """Returns a new name beside `path`, to write under until the content is whole."""
    return path.with_name(f"{path.name}.{secrets.token_hex(4)}.draft")


@contextmanager
def atomic_write(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yields a draft to write, which atomically replaces `path` if the block succeeds."""
    draft = draft or draft_of(path)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a new file that only its owner may read.

    Where the system allows, it has no name until the block ends, and so a kill leaves nothing of it.
    """
    try:
        descriptor, named = os.open(path.parent, os.O_WRONLY | os.O_TMPFILE, 0o600), False
    except (AttributeError, OSError):
        descriptor, named = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), True
    with os.fdopen(descriptor, "wb") as stream:
        yield stream
        stream.flush()
        os.fsync(descriptor)
        if not named:
            # Only with a `dir_fd` does Python follow the link. The absolute path makes it play no other part.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor, follow_symlinks=True)


@contextmanager
def file_lock(file: Path, shared: bool = False, patience: float = math.inf) -> Iterator[None]:
    """Holds a lock across threads and processes, or raises TimeoutError after `patience` seconds.

    Unlike a `FileLock`, it can be shared, leaves the file's content alone, and makes no missing folder.
    """
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise TimeoutError(errno.ETIMEDOUT, f"another process holds {file.name}") from None
                time.sleep(0.001)
        yield
    finally:
        os.close(descriptor)
