"""Photos that came after a version was trained, as that version sees them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cache import STORED, embed_photos, recall
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.registry.photo_files import PhotoFiles
from megusta_recommender.registry.version import Version
from megusta_recommender.store.records import LivePhoto

SEGMENT = 512  # uploads in one index, which is built anew when one of them comes or goes


@dataclass(frozen=True, eq=False)
class Upload:
    restaurant_id: str
    photo_id: str
    digest: str
    user_key: str
    vector: NDArray[np.float16] | None  # None if the version has no encoder, or the file is gone
    photo_features: Floats  # then zeros


def embedded(photos: Sequence[LivePhoto], version: Version, files: PhotoFiles) -> list[Upload]:
    """Reads the vectors that the uploading requests left in the cache, and makes any that are missing."""
    seen = {}
    if photos and version.encoder:
        vectors = _vectors({photo.digest for photo in photos}, version.encoder, files)
        photo_features = version.model.photo_projection(
            np.array([*vectors.values()], STORED).reshape(-1, version.encoder.width)
        )
        seen = dict(zip(vectors, zip(vectors.values(), photo_features, strict=True), strict=True))
    unseen = None, np.zeros(version.model.photo_projection.width, np.float32)
    return [Upload(*photo, *seen.get(photo.digest, unseen)) for photo in photos]


def _vectors(digests: set[str], encoder: Encoder, files: PhotoFiles) -> dict[str, NDArray[np.float16]]:
    """By digest. A vector is missing if another encoder took the upload, or if the cache was deleted."""
    folder = files.vectors / encoder.key
    cached = {digest: recall(folder, digest, encoder.width) for digest in sorted(digests)}
    vectors = {digest: vector for digest, vector in cached.items() if vector is not None}
    if missing := [files.upload(digest) for digest in cached if digest not in vectors]:
        try:
            made = embed_photos(missing, encoder, files.vectors)
        except OSError:  # a full disk must not stop answers
            made = embed_photos(missing, encoder, None)
        vectors.update(zip(made.digests, made.vectors, strict=True))
    return vectors


@dataclass(frozen=True)
class Segment:
    rows: dict[Upload, int]  # of each one's restaurant

    @cached_property
    def uploads(self) -> list[Upload]:
        return list(self.rows)

    @cached_property
    def restaurant(self) -> Rows:
        return np.array(list(self.rows.values()), np.int32)

    @cached_property
    def index(self) -> PhotoIndex:
        vectors = np.array([upload.vector for upload in self.rows])
        return PhotoIndex.build(vectors, exact_up_to=vectors.size)


@dataclass(frozen=True)
class UploadIndex:
    """Small exact indexes, searched beside the version's own."""

    segments: Sequence[Segment] = ()

    def after(self, gone: Collection[Upload], come: dict[Upload, int]) -> Self:
        segments = [
            Segment({upload: row for upload, row in segment.rows.items() if upload not in gone})
            if any(upload in segment.rows for upload in gone)
            else segment
            for segment in self.segments
        ]
        if fresh := [(upload, row) for upload, row in come.items() if upload.vector is not None and row >= 0]:
            if segments and len(segments[-1].rows) < SEGMENT:
                fresh = [*segments.pop().rows.items(), *fresh]
            segments += (
                Segment(dict(fresh[start : start + SEGMENT])) for start in range(0, len(fresh), SEGMENT)
            )
        return type(self)([segment for segment in segments if segment.rows])
