"""Keeps a second record of every deletion in HOME, for when the store is out of reach or has lost some.

Like the store's tombstones, it names a user by their key.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock

from megusta_common.files import atomic_write, flush
from megusta_recommender.store.records import Tombstone


class Deletion(NamedTuple):
    change: int
    tombstone: Tombstone


_decode = msgspec.json.Decoder(Deletion).decode


class DeletionLog:
    """Reads and writes `deletions.jsonl`, which has one line for each deletion."""

    def __init__(self, home: Path) -> None:
        self.file = home / "deletions.jsonl"
        self._lock = FileLock(home / "deletions.lock")

    def stamp(self) -> object:
        """Returns a value that changes whenever a deletion is added.

        It opens the file, as that makes a network file system check afresh.
        """
        try:
            with self.file.open("rb", buffering=0) as stream:
                status = os.fstat(stream.fileno())
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    def after(self, change: int) -> list[Deletion]:
        """Returns the deletions that came after `change`, oldest first."""
        try:
            with self.file.open("rb") as lines:
                return decode_lines(lines, change)
        except FileNotFoundError:
            return []

    def add(self, deletions: Iterable[Deletion]) -> None:
        """Appends deletions, and returns once they are on disk."""
        with self._lock:
            with self.file.open("ab") as stream:
                stream.write(encode_lines(deletions))
            flush(self.file)
            flush(self.file.parent)

    def scrub(self) -> None:
        """Forgets which reviews a user had deleted before being erased."""
        with self._lock:
            deletions = self.after(0)
            if len(kept := scrubbed(deletions)) < len(deletions):
                self._replace(kept)

    def convert(self, convert: Callable[[Tombstone], Tombstone | None]) -> None:
        """Rewrites every tombstone for a migration, and drops those that convert to None."""
        with self._lock:
            self._replace({Deletion(change, new) for change, old in self.after(0) if (new := convert(old))})

    def _replace(self, deletions: Iterable[Deletion]) -> None:
        with atomic_write(self.file) as draft:
            draft.write_bytes(encode_lines(sorted(deletions)))


def scrubbed(deletions: Sequence[Deletion]) -> list[Deletion]:
    """Returns the deletions in order, each once, without those of a user who was erased afterwards."""
    ordered = sorted(set(deletions))
    erased = {tombstone.user_key: change for change, tombstone in ordered if tombstone.is_erasure}
    return [each for each in ordered if each.change >= erased.get(each.tombstone.user_key, 0)]


def decode_lines(lines: Iterable[bytes], after: int = 0) -> list[Deletion]:
    found = set()
    for line in lines:
        with suppress(ValueError):  # cut short, and so never acknowledged
            if (deletion := _decode(line)).change > after:
                found.add(deletion)
    return sorted(found)


def encode_lines(deletions: Iterable[Deletion]) -> bytes:
    # Each begins its own line, so that one that was cut short spoils no other.
    return b"".join(b"\n" + msgspec.json.encode(deletion) for deletion in deletions)
