"""Embeds and indexes the photos that came after a version was trained."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cache import STORED, embed_photos, read_vector, vector_pack
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.registry.photo_files import PhotoFiles
from megusta_recommender.registry.version import Version
from megusta_recommender.store.records import LivePhoto

SEGMENT = 512  # uploads in one index, which is built anew when one of them comes or goes


@dataclass(frozen=True, eq=False)
class Upload:
    """Holds an uploaded photo's record, with its vector and its features under one version."""

    restaurant_id: str
    photo_id: str
    digest: str
    user_key: str
    vector: NDArray[np.float16] | None  # None if the version has no encoder, or the file is gone
    photo_features: Floats  # then zeros
    is_document: bool


def embed_uploads(photos: Sequence[LivePhoto], version: Version, files: PhotoFiles) -> list[Upload]:
    """Reads the vectors that the uploading requests left in the cache, and makes any that are missing."""
    by_digest = {}
    if photos and version.encoder:
        vectors = _load_vectors({photo.digest for photo in photos}, version.encoder, files)
        stacked = np.array([*vectors.values()], STORED).reshape(-1, version.encoder.width)
        columns = version.model.photo_projection(stacked), version.encoder.are_documents(stacked).tolist()
        by_digest = dict(zip(vectors, zip(vectors.values(), *columns, strict=True), strict=True))
    no_vector = None, np.zeros(version.model.photo_projection.width, np.float32), False
    return [Upload(*photo, *by_digest.get(photo.digest, no_vector)) for photo in photos]


def _load_vectors(digests: set[str], encoder: Encoder, files: PhotoFiles) -> dict[str, NDArray[np.float16]]:
    """Returns each digest's vector. One that another encoder took, or that left the cache, is made."""
    files.fetch_vectors(encoder.key, sorted(digests))
    pack, vectors = vector_pack(files.vectors / encoder.key), {}
    for digest in sorted(digests):
        with suppress(OSError):  # a damaged cache must not stop answers
            if (vector := read_vector(pack, digest, encoder.width)) is not None:
                vectors[digest] = vector
    if missing := sorted(digests.difference(vectors)):
        with files.borrowed_uploads(missing) as paths:
            try:
                made = embed_photos(paths, encoder, files.vectors)
            except OSError:  # nor must a full disk
                made = embed_photos(paths, encoder, None)
        vectors.update(zip(made.digests, made.vectors, strict=True))
    return vectors


@dataclass(frozen=True)
class Segment:
    """Holds up to `SEGMENT` uploads. Its cached properties are lazy views of `rows`."""

    rows: dict[Upload, int]  # of each one's restaurant

    @cached_property
    def uploads(self) -> list[Upload]:
        return list(self.rows)

    @cached_property
    def restaurant(self) -> Rows:
        return np.array(list(self.rows.values()), np.int32)

    @cached_property
    def index(self) -> PhotoIndex:
        """This lazy view has the vectors as an exact index. The first photo search builds it."""
        vectors = np.array([upload.vector for upload in self.rows])
        return PhotoIndex.build(vectors, exact_up_to=vectors.size)


@dataclass(frozen=True)
class UploadIndex:
    """Holds the uploads in small exact indexes, which are searched beside the version's own."""

    segments: Sequence[Segment] = ()

    def with_changes(self, removed: Collection[Upload], added: dict[Upload, int]) -> Self:
        """Returns the next index, which shares every segment that has not changed."""
        segments = [
            Segment({upload: row for upload, row in segment.rows.items() if upload not in removed})
            if any(upload in segment.rows for upload in removed)
            else segment
            for segment in self.segments
        ]
        pending = [(upload, row) for upload, row in added.items() if upload.vector is not None and row >= 0]
        if pending:
            if segments and len(segments[-1].rows) < SEGMENT:
                pending = [*segments.pop().rows.items(), *pending]
            segments += (
                Segment(dict(pending[start : start + SEGMENT])) for start in range(0, len(pending), SEGMENT)
            )
        return type(self)([segment for segment in segments if segment.rows])
