"""The pictures in HOME, each named by the digest of its content and shared by every version."""

from collections.abc import Collection, Sequence
from pathlib import Path

from megusta_embeddings import cache
from megusta_embeddings.decoding import PhotoError, read_photo, reencoded
from megusta_embeddings.progress import log, track
from megusta_embeddings.threads import in_threads
from megusta_recommender.files import flush, replacing

THUMBNAIL_SIDE = 480
UPLOAD_SIDE = 1024


class PhotoFiles:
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
        made = in_threads(
            lambda digest: self._make_thumbnail(digest, missing[digest]), missing, cache.THREADS
        )
        list(track(made, "Thumbnails", len(missing)))

    def pictures(self) -> list[Path]:
        return [*self.uploads.glob("*/*.jpg"), *self.thumbnails.glob("*/*.jpg")]

    def digests(self) -> set[str]:
        """Of every picture that has a file, be it only a draft or a vector that a killed training left."""
        folders = self.uploads, self.thumbnails, *self.vectors.glob("*/")
        return {file.name.partition(".")[0] for folder in folders for file in folder.glob("*/*")}

    def remove(self, digests: Collection[str]) -> None:
        for digest in digests:
            for file in self.upload(digest), self.thumbnail(digest):
                for copy in list(file.parent.glob(f"{digest}.*")):
                    copy.unlink(missing_ok=True)
        cache.forget(self.vectors, digests)

    def _make_thumbnail(self, digest: str, path: Path) -> None:
        try:
            _write(self.thumbnail(digest), reencoded(read_photo(path), THUMBNAIL_SIDE))
        except PhotoError as error:  # deleted or changed since it was embedded
            log.warning("No thumbnail for %s: %s", path, error)


def _write(path: Path, content: bytes) -> None:
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        flush(path.parents[1])
    with replacing(path) as draft:
        draft.write_bytes(content)
