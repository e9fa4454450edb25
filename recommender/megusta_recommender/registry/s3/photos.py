"""Keeps uploads and thumbnails in the bucket, one object each, with a cache on this machine."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import msgspec

from megusta_common.errors import StoreUnavailable, StoreUnreachable
from megusta_common.files import draft_of
from megusta_common.packs import PackWriter
from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_embeddings import cache
from megusta_recommender.registry.photo_files import (
    THUMBNAILS,
    UPLOADS,
    NewPhoto,
    PhotoFiles,
    Picture,
    write_file,
)
from megusta_recommender.registry.s3.bucket import DELETED_AT_ONCE, THREADS, Bucket

VECTORS = "vectors"  # of an upload, so that other replicas need no encoder for it
CACHED_THUMBNAIL_BYTES = 10**9
_SUFFIXES = {UPLOADS: ".jpg", THUMBNAILS: ".jpg", VECTORS: ".msgpack"}


class BucketPhotos(PhotoFiles):
    removed_at_once = DELETED_AT_ONCE // 3  # each has up to three objects

    def __init__(self, home: Path, bucket: Bucket) -> None:
        super().__init__(home)
        self._bucket, self._removals = bucket, home / "removals"
        self.has_gaps = False  # whether an outage has left an upload without its vector in this process

    def thumbnail(self, digest: str) -> bytes | None:
        if (thumbnail := super().thumbnail(digest)) is None:
            self._bucket.require_reachable()
            if thumbnail := self._get(THUMBNAILS, digest):
                with suppress(OSError):  # a full disk must not stop answers
                    self.thumbnails.put({digest: thumbnail})
        return thumbnail

    def upload_paths(self, digests: Sequence[str]) -> list[Path]:
        def fetch(digest: str) -> None:
            if photo := self._get(UPLOADS, digest, patient=True):
                write_file(self.upload(digest), photo)

        missing = {digest for digest in digests if not self.upload(digest).exists()}
        list(track(thread_map(fetch, missing, THREADS), "Fetching uploads", len(missing)))
        return super().upload_paths(digests)

    @contextmanager
    def borrowed_uploads(self, digests: Sequence[str]) -> Iterator[list[Path]]:
        paths = []
        try:
            for digest, photo in self._get_for_answers(UPLOADS, digests):
                with suppress(OSError):
                    paths.append(draft_of(self.upload(digest)))
                    write_file(paths[-1], photo)
            yield paths
        finally:
            for path in paths:
                path.unlink(missing_ok=True)

    def fetch_vectors(self, key: str, digests: Sequence[str]) -> None:
        pack = cache.vector_pack(self.vectors / key)
        with suppress(OSError), PackWriter(pack) as writer:
            for digest, vectors in self._get_for_answers(VECTORS, [d for d in digests if not pack.has(d)]):
                if vector := msgspec.msgpack.decode(vectors).get(key):
                    writer.add(digest, vector)

    def keep_uploads(self, photos: Sequence[NewPhoto]) -> None:
        objects = {}
        for digest, jpeg, thumbnail, vectors in photos:
            self._bucket.require_reachable()
            encoded = msgspec.msgpack.encode({key: cache.vector_bytes(each) for key, each in vectors.items()})
            for kind, content in (UPLOADS, jpeg), (THUMBNAILS, thumbnail), (VECTORS, encoded):
                objects[_key(kind, digest)] = content
        if objects:
            list(thread_map(lambda each: self._bucket.put(*each), objects.items(), THREADS))
        for photo in photos:
            self._cache_vectors(photo)

    def make_thumbnails(self, digests: Sequence[str], paths: Sequence[Path]) -> None:
        """Passes over uploads. They came with theirs, and one that lacks it was deleted meanwhile."""
        there, uploads = self._listed(THUMBNAILS), self.uploads.absolute()
        missing = {
            digest: path
            for digest, path in zip(digests, paths, strict=True)
            if digest not in there and path.parent.parent != uploads
        }
        self._put_all(Picture(THUMBNAILS, digest, made) for digest, made in self._thumbnails_of(missing))

    def pictures(self, without: Collection[tuple[str, str]] = ()) -> Iterator[Picture]:
        names = sorted(self.picture_names().difference(without))
        contents = thread_map(lambda name: self._get(*name, patient=True), names, THREADS)
        return (Picture(*name, content) for name, content in zip(names, contents, strict=True) if content)

    def picture_names(self) -> set[tuple[str, str]]:
        return {(kind, digest) for kind in (UPLOADS, THUMBNAILS) for digest in self._listed(kind)}

    def add_pictures(self, pictures: Iterable[Picture]) -> None:
        there = self.picture_names()
        self._put_all(picture for picture in pictures if picture[:2] not in there)

    def digests(self) -> set[str]:
        return self.cached() | self.uploaded() | self._listed(THUMBNAILS)

    def cached(self) -> set[str]:
        return super().digests()

    def uploaded(self) -> set[str]:
        return self._listed(UPLOADS) | self._listed(VECTORS)

    def remove(self, digests: Collection[str]) -> None:
        keys = [_key(kind, digest) for kind in (THUMBNAILS, UPLOADS, VECTORS) for digest in digests]
        self._bucket.delete(keys)
        self.remove_cached(digests)

    def remove_cached(self, digests: Collection[str]) -> None:
        super().remove(digests)

    def remove_soon(self, digests: Collection[str]) -> None:
        """Clears the cache, and leaves the bucket to the follower, so that a deletion needs no bucket."""
        for digest in digests:
            self._removals.mkdir(exist_ok=True)
            (self._removals / digest).touch()
        self.remove_cached(digests)

    def pending_removals(self) -> set[str]:
        """Returns some of the digests that `remove_soon` was given."""
        return {note.name for note in islice(self._removals.glob("*"), self.removed_at_once)}

    def forget_removals(self, digests: Collection[str]) -> None:
        for digest in digests:
            (self._removals / digest).unlink(missing_ok=True)

    def trim(self) -> None:
        """Drops every other cached thumbnail while they take too much room."""
        while (
            sum(file.stat().st_size for file in self.thumbnails.folder.glob("*.db")) > CACHED_THUMBNAIL_BYTES
        ):
            if not (dropped := list(self.thumbnails.digests())[::2]):
                return
            self.thumbnails.remove(dropped)

    def _get(self, kind: str, digest: str, patient: bool = False) -> bytes | None:
        found = self._bucket.get(_key(kind, digest), patient=patient)
        return found.content if found else None

    def _get_for_answers(self, kind: str, digests: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yields what can be had just now, as no failure may stop answers."""

        def get(digest: str) -> bytes | None:
            try:
                if not failed:
                    self._bucket.require_reachable()
                    return self._get(kind, digest)
            except StoreUnreachable as error:
                self.has_gaps = True
                failed.append(error)
            except StoreUnavailable as error:
                log.error("%s", error)
            return None

        failed: list[StoreUnreachable] = []
        contents = thread_map(get, digests, THREADS)
        return ((digest, content) for digest, content in zip(digests, contents, strict=True) if content)

    def _put_all(self, pictures: Iterable[Picture]) -> None:
        def put(picture: Picture) -> None:
            self._bucket.put(_key(picture.kind, picture.digest), picture.content, patient=True)

        list(thread_map(put, pictures, THREADS))

    def _listed(self, kind: str) -> set[str]:
        return self._bucket.digests(kind, _SUFFIXES[kind])


def _key(kind: str, digest: str) -> str:
    return f"{kind}/{digest}{_SUFFIXES[kind]}"
