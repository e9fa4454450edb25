"""Keeps HOME's photo files, which versions share by digest, and finds those that may be removed."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from megusta_common.files import atomic_write, flush
from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_embeddings import cache
from megusta_embeddings.decoding import PhotoError, read_photo, reencode
from megusta_recommender.registry.version import UNREADABLE, Version
from megusta_recommender.store.queries import tombstones_since, uploaded_among
from megusta_recommender.store.records import Tombstone

THUMBNAIL_SIDE = 480
UPLOAD_SIDE = 1024


class PhotoFiles:
    """The uploads, thumbnails and cached vectors in one HOME."""

    def __init__(self, home: Path) -> None:
        self.uploads = home / "uploads"
        self.thumbnails = home / "thumbnails"
        self.vectors = home / "vectors"

    def upload(self, digest: str) -> Path:
        return self.uploads / digest[:2] / f"{digest}.jpg"

    def thumbnail(self, digest: str) -> Path:
        return self.thumbnails / digest[:2] / f"{digest}.jpg"

    def keep_upload(self, digest: str, photo: bytes, thumbnail: bytes) -> None:
        _write(self.upload(digest), photo)
        _write(self.thumbnail(digest), thumbnail)

    def make_thumbnails(self, digests: Sequence[str], paths: Sequence[Path]) -> None:
        missing = {d: path for d, path in zip(digests, paths, strict=True) if not self.thumbnail(d).exists()}
        done = thread_map(self._make_thumbnail, missing.items(), cache.THREADS)
        list(track(done, "Thumbnails", len(missing)))

    def pictures(self) -> list[Path]:
        return [*self.uploads.glob("*/*.jpg"), *self.thumbnails.glob("*/*.jpg")]

    def digests(self) -> set[str]:
        """Returns the digest of every photo with a file, be it only a draft or a leftover vector."""
        folders = self.uploads, self.thumbnails, *self.vectors.glob("*/")
        return {file.name.partition(".")[0] for folder in folders for file in folder.glob("*/*")}

    def remove(self, digests: Collection[str]) -> None:
        for digest in digests:
            for file in self.upload(digest), self.thumbnail(digest):
                for copy in list(file.parent.glob(f"{digest}.*")):
                    copy.unlink(missing_ok=True)
        cache.delete_vectors(self.vectors, digests)

    def _make_thumbnail(self, photo: tuple[str, Path]) -> None:
        digest, path = photo
        try:
            _write(self.thumbnail(digest), reencode(read_photo(path), THUMBNAIL_SIDE))
        except PhotoError as error:  # deleted or changed since it was embedded
            log.warning("No thumbnail for %s: %s", path, error)


def _write(path: Path, content: bytes) -> None:
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        flush(path.parents[1])
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def digests_deleted_by(tombstone: Tombstone, versions: Iterable[Version]) -> set[str]:
    """Returns the digests of the versions' photos that the tombstone deletes."""
    digests: set[str] = set()
    for version in _with_photos(versions):
        deleted = version.photo_table.deleted_by({tombstone}, version.restaurant_ids)
        digests.update(version.photo_table.columns.digest[deleted].astype(str).tolist())
    return digests


def unreferenced_digests(digests: set[str], versions: Iterable[Version], store: Connection) -> set[str]:
    """Returns those of `digests` that no photo has any more. Only a writer's connection keeps uploads out."""
    remaining = set(digests)
    for version in _with_photos(versions):
        if remaining:
            tombstones = set(tombstones_since(store, version.change))
            deleted = version.photo_table.deleted_by(tombstones, version.restaurant_ids)
            kept = version.photo_table.columns.digest[~deleted]
            remaining -= set(kept[np.isin(kept, np.array(list(remaining), "S64"))].astype(str).tolist())
    return remaining - uploaded_among(store, remaining)


def _with_photos(versions: Iterable[Version]) -> Iterator[Version]:
    """Skips damaged versions too, which show nothing and must not stand in the way of an erasure."""
    for version in versions:
        with suppress(*UNREADABLE):
            if len(version.photo_table) and len(version.restaurant_ids):
                yield version
