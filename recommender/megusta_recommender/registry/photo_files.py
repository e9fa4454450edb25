"""Keeps HOME's photo files, which versions share by digest, and finds those that may be removed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from megusta_common.files import atomic_write, flush
from megusta_common.packs import Pack, PackWriter
from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_embeddings import cache
from megusta_embeddings.decoding import PhotoError, read_photo, reencode
from megusta_recommender.core.arrays import Floats
from megusta_recommender.registry.version import UNREADABLE, Version
from megusta_recommender.store.queries import tombstones_since, uploaded_among
from megusta_recommender.store.records import Tombstone

THUMBNAIL_SIDE = 480
UPLOAD_SIDE = 1024


class PhotoFiles:
    """The photos of one HOME: a file for each upload, and packs of thumbnails and cached vectors."""

    def __init__(self, home: Path) -> None:
        self.uploads = home / "uploads"
        self.thumbnails = Pack(home / "thumbnails")
        self.vectors = home / "vectors"

    def upload(self, digest: str) -> Path:
        return self.uploads / digest[:2] / f"{digest}.jpg"

    def upload_files(self) -> list[Path]:
        return list(self.uploads.glob("*/*.jpg"))

    def keep_upload(self, digest: str, photo: bytes, thumbnail: bytes, vectors: Mapping[str, Floats]) -> None:
        """Keeps a photo with its thumbnail and its vectors, which are given by encoder key."""
        _write(self.upload(digest), photo)
        self.thumbnails.put({digest: thumbnail})
        for key, vector in vectors.items():
            cache.vector_pack(self.vectors / key).put({digest: cache.vector_bytes(vector)})

    def make_thumbnails(self, digests: Sequence[str], paths: Sequence[Path]) -> None:
        missing = {d: path for d, path in zip(digests, paths, strict=True) if not self.thumbnails.has(d)}
        made = track(thread_map(_thumbnail_of, missing.values(), cache.THREADS), "Thumbnails", len(missing))
        with PackWriter(self.thumbnails) as writer:
            for (digest, path), thumbnail in zip(missing.items(), made, strict=True):
                if thumbnail:
                    writer.add(digest, thumbnail, path)

    def digests(self) -> set[str]:
        """Returns the digest of every photo of which anything is kept, be it only a draft or a vector."""
        self.migrate()
        uploaded = {file.name.partition(".")[0] for file in self.uploads.glob("*/*")}
        return uploaded.union(*(pack.digests() for pack in self._packs()))

    def remove(self, digests: Collection[str]) -> None:
        self.migrate()  # a worker of an earlier release may have written since
        for digest in digests:
            for copy in list(self.upload(digest).parent.glob(f"{digest}.*")):
                copy.unlink(missing_ok=True)
        self.thumbnails.remove(digests)
        cache.delete_vectors(self.vectors, digests)

    def scrub(self) -> None:
        """Clears the digests of removed photos out of the packs' indexes."""
        for pack in self._packs():
            pack.scrub()

    def migrate(self) -> None:
        """Packs any thumbnails and vectors that are still a file each."""
        for pack in self._packs():
            pack.take_in_files()

    def _packs(self) -> list[Pack]:
        return [self.thumbnails, *cache.vector_packs(self.vectors)]


def _thumbnail_of(path: Path) -> bytes | None:
    try:
        return reencode(read_photo(path), THUMBNAIL_SIDE)
    except PhotoError as error:  # deleted or changed since it was embedded
        log.warning("No thumbnail for %s: %s", path, error)
        return None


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
