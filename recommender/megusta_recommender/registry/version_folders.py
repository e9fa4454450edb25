"""Keeps the folders of HOME's versions: checksums them, and swaps one for a copy while others read it."""

import fcntl
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from megusta_common.errors import DamagedVersion
from megusta_common.files import file_lock, flush
from megusta_recommender.registry.version import MANIFEST

CHECKSUMS = "checksums.json"
_NAME = re.compile(r"v[1-9][0-9]*")
_REPLACED = ".replaced"


def number_of(name: str) -> int:
    return int(name[1:])


class VersionFolders:
    def __init__(self, home: Path) -> None:
        self.path, self._drafts = home / "versions", home / "rewriting"
        self._swap_file, self._rewrite_file = home / "versions.lock", home / "rewriting.lock"

    def names(self) -> list[str]:
        """Returns the name of every version, oldest first."""
        with self.read_lock():
            names = [folder.name for folder in self.path.glob("v*") if _NAME.fullmatch(folder.name)]
        return sorted(names, key=number_of)

    @contextmanager
    def read_lock(self) -> Iterator[None]:
        """Keeps versions from being swapped during the block, so that what it opens fits together."""
        with ExitStack() as stack:
            if self.path.exists():
                with suppress(OSError):  # a HOME that cannot be written is not rewritten either
                    stack.enter_context(file_lock(self._swap_file, shared=True))
                self._finish_swaps()
            yield

    @contextmanager
    def rewrite_lock(self, wait_seconds: float = 0) -> Iterator[None]:
        """Waits for whoever else rewrites or removes versions. At the end, the replaced ones are deleted.

        A deleted file stays readable where it is open, but only on this machine. So for a HOME that machines
        share, give the seconds that their processes get to change over.
        """
        with file_lock(self._rewrite_file):
            self._clear_drafts()
            try:
                yield
            finally:
                deadline = time.monotonic() + wait_seconds
                for folder in list(self._drafts.glob(f"*/*{_REPLACED}")):
                    while time.monotonic() < deadline and _is_loaded(folder):
                        time.sleep(0.05)
                self._clear_drafts()

    def new_draft(self, name: str) -> Path:
        """Returns a path at which to make a version, within `rewrite_lock`."""
        return self._new_folder() / name

    def copy_of(self, name: str) -> Path:
        """Returns a draft to change. Its files are links to the version's, so remove one to write it anew."""
        folder, draft = self.path / name, self.new_draft(name)
        shutil.copytree(folder, draft, copy_function=link, ignore=shutil.ignore_patterns(CHECKSUMS))
        (draft / MANIFEST).unlink()  # by its inode, a process tells that its version was rewritten
        shutil.copyfile(folder / MANIFEST, draft / MANIFEST)
        return draft

    def install(self, draft: Path) -> None:
        """Makes a sealed draft the version of its name, in place of any other."""
        self.path.mkdir(exist_ok=True)
        for parent in draft.parents[:3]:  # or a power cut could lose the draft, and with it the version
            flush(parent)
        with file_lock(self._swap_file):
            if (folder := self.path / draft.name).exists():
                folder.rename(draft.with_suffix(_REPLACED))
            draft.rename(folder)
        flush(self.path)

    def remove(self, name: str) -> bool:
        """Removes a version, within `rewrite_lock`, and returns False if a process has it loaded."""
        folder, trash = self.path / name, self.new_draft(name)
        with _lock_if_unloaded(folder) as unloaded:
            if unloaded:
                folder.rename(trash)  # so that a kill never leaves half a version in sight
        return unloaded

    def _new_folder(self) -> Path:
        """Makes a new folder, as a network file system keeps an old one while a file in it is open."""
        (folder := self._drafts / secrets.token_hex(4)).mkdir(parents=True)
        return folder

    def _finish_swaps(self) -> None:
        """Makes the second of a swap's two renames, where a kill came between them."""
        for replaced in self._drafts.glob(f"*/*{_REPLACED}"):
            with suppress(FileNotFoundError):
                replaced.with_suffix("").rename(self.path / replaced.stem)

    def _clear_drafts(self) -> None:
        with self.read_lock():
            shutil.rmtree(self._drafts, ignore_errors=True)


@contextmanager
def _lock_if_unloaded(folder: Path) -> Iterator[bool]:
    with (folder / MANIFEST).open("ab") as manifest:
        try:
            fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


def _is_loaded(folder: Path) -> bool:
    with _lock_if_unloaded(folder) as unloaded:
        return not unloaded


def link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        shutil.copyfile(source, target)


def seal(folder: Path) -> None:
    """Records what the folder holds, and flushes all of it to the disk."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = {file.relative_to(folder).as_posix(): checksum(file) for file in files}
    (folder / CHECKSUMS).write_bytes(msgspec.json.format(msgspec.json.encode(sums)))
    for path in *folder.rglob("*"), folder:
        flush(path)


def verify(folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Raises `DamagedVersion` unless every wanted file matches the checksum that `seal` recorded."""
    try:
        wanted = {name: key for name, key in read_checksums(folder).items() if is_wanted(name)}
        changed = [name for name, key in wanted.items() if checksum(folder / name) != key]
    except (OSError, ValueError) as error:
        raise DamagedVersion(f"Version {folder.name} is damaged: {error}") from error
    if changed:
        raise DamagedVersion(f"Version {folder.name} is damaged: {changed[0]} does not match its checksum.")


def read_checksums(folder: Path) -> dict[str, str]:
    """Returns the SHA-256 of each of a sealed version's files, by its path."""
    return msgspec.json.decode((folder / CHECKSUMS).read_bytes(), type=dict[str, str])


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
