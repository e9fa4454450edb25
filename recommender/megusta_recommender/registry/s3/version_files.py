"""Carries versions to and from the bucket.

There each file is named by its SHA-256. So versions share what they have in common, such as an encoder, and
a rewrite moves only what it changed.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from megusta_common.errors import DamagedVersion
from megusta_common.files import flush
from megusta_common.progress import track
from megusta_common.threads import thread_map
from megusta_recommender.registry.s3.bucket import THREADS, Bucket
from megusta_recommender.registry.version import MANIFEST
from megusta_recommender.registry.version_folders import (
    CHECKSUMS,
    VersionFolders,
    checksum,
    link,
    read_checksums,
)

FILES = "files"


def fingerprint(folder: Path) -> str | None:
    """Returns the checksum of a version's list of checksums, or None if that is missing."""
    try:
        return checksum(folder / CHECKSUMS)
    except FileNotFoundError:
        return None


class VersionFiles:
    def __init__(self, bucket: Bucket, folders: VersionFolders) -> None:
        self._bucket, self._folders = bucket, folders

    def upload(self, folder: Path) -> None:
        """Uploads a sealed version. What the cached versions do not vouch for is sent even if it is there."""
        there = self._bucket.digests(FILES).intersection(self._cached())
        missing = [(digest, file) for digest, file in _files(folder).items() if digest not in there]
        sent = thread_map(lambda each: self._bucket.upload(_key(each[0]), each[1]), missing, THREADS)
        list(track(sent, f"Uploading {folder.name}", len(missing)))

    def download(self, name: str, wanted: str, source: Path | None) -> None:
        """Installs the version with this fingerprint, once every file has matched its checksum."""
        draft, at_hand = self._folders.new_draft(name), self._cached() | (_files(source) if source else {})

        def fetch(entry: tuple[str, str]) -> None:
            path, digest = entry
            if not (file := draft / path).resolve().is_relative_to(draft.resolve()):
                raise DamagedVersion(f"Version {name} is damaged: {path!r} is no file of a version.")
            file.parent.mkdir(parents=True, exist_ok=True)
            if digest in at_hand:
                with suppress(FileNotFoundError):
                    # By the manifest's inode, a process tells that its version was rewritten.
                    (shutil.copyfile if path == MANIFEST else link)(str(at_hand[digest]), str(file))
            if not _matches(file, digest):
                file.unlink(missing_ok=True)
                self._bucket.download(_key(digest), file)
                if not _matches(file, digest):
                    raise DamagedVersion(f"Version {name} is damaged: {path} does not match its checksum.")

        fetch((CHECKSUMS, wanted))
        entries = read_checksums(draft).items()
        list(track(thread_map(fetch, entries, THREADS), f"Fetching {name}", len(entries)))
        for path in *draft.rglob("*"), draft:
            flush(path)
        self._folders.install(draft)

    def remove_unlisted(self, fingerprints: Iterable[str]) -> None:
        """Deletes the files that none of these versions has. No upload may be under way."""
        unlisted = self._bucket.digests(FILES)
        for digest in fingerprints:
            listing = self._bucket.get(_key(digest), patient=True)
            unlisted -= {digest, *_keys_in(listing.content if listing else b"")}
        self._bucket.delete([_key(digest) for digest in unlisted])

    def _cached(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for name in self._folders.names():
            with suppress(OSError, ValueError):
                files |= _files(self._folders.path / name)
        return files


def _key(digest: str) -> str:
    return f"{FILES}/{digest}"


def _files(folder: Path) -> dict[str, Path]:
    """Returns a sealed version's files by their checksums."""
    files = {digest: folder / path for path, digest in read_checksums(folder).items()}
    return files | {checksum(folder / CHECKSUMS): folder / CHECKSUMS}


def _keys_in(listing: bytes) -> list[str]:
    """Returns whatever a list of checksums quotes, so that a damaged one still spares what it can."""
    return listing.decode(errors="replace").split('"')


def _matches(file: Path, digest: str) -> bool:
    return file.exists() and checksum(file) == digest
