"""Keeps HOME's photo files, which versions share by digest, and finds those that may be removed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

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
UPLOADS, THUMBNAILS = "uploads", "thumbnails"


class NewPhoto(NamedTuple):
    """Holds all that is kept of an upload."""

    digest: str
    jpeg: bytes
    thumbnail: bytes
    vectors: Mapping[str, Floats]  # by encoder key


class Picture(NamedTuple):
    kind: str  # UPLOADS or THUMBNAILS
    digest: str
    content: bytes


class PhotoFiles:
    """The photos of one HOME: a file for each upload, and packs of thumbnails and cached vectors."""

    removed_at_once = 2_000  # photos; writes wait meanwhile

    def __init__(self, home: Path) -> None:
        self.uploads = home / UPLOADS
        self.thumbnails = Pack(home / THUMBNAILS)
        self.vectors = home / "vectors"

    def upload(self, digest: str) -> Path:
        return self.uploads / digest[:2] / f"{digest}.jpg"

    def thumbnail(self, digest: str) -> bytes | None:
        return self.thumbnails.get(digest)

    def upload_paths(self, digests: Sequence[str]) -> list[Path]:
        """Returns the uploads' files, for a training."""
        return [self.upload(digest) for digest in digests]

    def borrowed_uploads(self, digests: Sequence[str]) -> AbstractContextManager[list[Path]]:
        """Yields the files of those uploads that can be had at once, for a worker to embed in the block."""
        return nullcontext(self.upload_paths(digests))

    def fetch_vectors(self, key: str, digests: Sequence[str]) -> None:
        """Brings into the cache the vectors that other machines have made of these uploads."""

    def keep_uploads(self, photos: Sequence[NewPhoto]) -> None:
        for photo in photos:
            write_file(self.upload(photo.digest), photo.jpeg)
            self.thumbnails.put({photo.digest: photo.thumbnail})
            self._cache_vectors(photo)

    def make_thumbnails(self, digests: Sequence[str], paths: Sequence[Path]) -> None:
        missing = {d: path for d, path in zip(digests, paths, strict=True) if not self.thumbnails.has(d)}
        with PackWriter(self.thumbnails) as writer:
            for digest, thumbnail in self._thumbnails_of(missing):
                writer.add(digest, thumbnail, missing[digest])

    def picture_names(self) -> set[tuple[str, str]]:
        """Returns the kind and the digest of each upload and thumbnail."""
        uploaded = {(UPLOADS, file.stem) for file in self.uploads.glob("*/*.jpg")}
        return uploaded | {(THUMBNAILS, digest) for digest in self.thumbnails.digests()}

    def pictures(self, without: Collection[tuple[str, str]] = ()) -> Iterator[Picture]:
        """Yields the uploads and thumbnails, but for those that are deleted meanwhile."""
        for kind, digest in sorted(self.picture_names().difference(without)):
            with suppress(FileNotFoundError):
                if content := self.upload(digest).read_bytes() if kind == UPLOADS else self.thumbnail(digest):
                    yield Picture(kind, digest, content)

    def add_pictures(self, pictures: Iterable[Picture]) -> None:
        """Keeps those that are missing."""
        with PackWriter(self.thumbnails) as writer:
            for kind, digest, content in pictures:
                if kind == UPLOADS and not self.upload(digest).exists():
                    write_file(self.upload(digest), content)
                elif kind == THUMBNAILS and not self.thumbnails.has(digest):
                    writer.add(digest, content)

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

    def remove_soon(self, digests: Collection[str]) -> None:
        """Removes photos for a request that waits."""
        self.remove(digests)

    def scrub(self) -> None:
        """Clears the digests of removed photos out of the packs' indexes."""
        for pack in self._packs():
            pack.scrub()

    def migrate(self) -> None:
        """Packs any thumbnails and vectors that are still a file each."""
        for pack in self._packs():
            pack.take_in_files()

    def _cache_vectors(self, photo: NewPhoto) -> None:
        for key, vector in photo.vectors.items():
            cache.vector_pack(self.vectors / key).put({photo.digest: cache.vector_bytes(vector)})

    def _thumbnails_of(self, paths: Mapping[str, Path]) -> Iterator[tuple[str, bytes]]:
        made = track(thread_map(_thumbnail_of, paths.values(), cache.THREADS), "Thumbnails", len(paths))
        return ((digest, thumbnail) for digest, thumbnail in zip(paths, made, strict=True) if thumbnail)

    def _packs(self) -> list[Pack]:
        return [self.thumbnails, *cache.vector_packs(self.vectors)]


def _thumbnail_of(path: Path) -> bytes | None:
    try:
        return reencode(read_photo(path), THUMBNAIL_SIDE)
    except PhotoError as error:  # deleted or changed since it was embedded
        log.warning("No thumbnail for %s: %s", path, error)
        return None


def write_file(path: Path, content: bytes) -> None:
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        flush(path.parents[1])
    with atomic_write(path) as draft:
        draft.write_bytes(content)


def digests_deleted_by(tombstones: set[Tombstone], versions: Iterable[Version]) -> set[str]:
    """Returns the digests of the versions' photos that the tombstones delete."""
    digests: set[str] = set()
    for version in _with_photos(versions):
        deleted = version.photo_table.deleted_by(tombstones, version.restaurant_ids)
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
