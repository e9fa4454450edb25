"""Photos that came after a version was trained, as that version sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.cache import embed_photos
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.photo_files import PhotoFiles
from megusta_recommender.store.records import LivePhoto
from megusta_recommender.version import Version


@dataclass(frozen=True)
class Upload:
    restaurant_id: str
    photo_id: str
    digest: str
    user_key: str
    vector: NDArray[np.float16] | None  # None if the version has no encoder, or the file is gone
    look: Floats  # then zeros


def embedded(photos: Sequence[LivePhoto], version: Version, files: PhotoFiles) -> list[Upload]:
    """Through the vector cache, so that one worker embeds a photo and the others and training read it."""
    seen = {}
    if photos and version.encoder:
        paths = [files.upload(photo.digest) for photo in photos]
        try:
            found = embed_photos(paths, version.encoder, files.vectors)
        except OSError:  # a full disk must not stop answers
            found = embed_photos(paths, version.encoder, None)
        looks = version.model.look(found.vectors)
        seen = dict(zip(found.digests, zip(found.vectors, looks, strict=True), strict=True))
    unseen = None, np.zeros(version.model.look_width, np.float32)
    return [Upload(*photo, *seen.get(photo.digest, unseen)) for photo in photos]


@dataclass(frozen=True)
class UploadIndex:
    """A small exact index, searched beside the version's own."""

    uploads: list[Upload]
    place: Rows
    index: PhotoIndex | None

    @classmethod
    def of(cls, uploads: Sequence[Upload], places: Sequence[int]) -> Self:
        usable = [i for i, upload in enumerate(uploads) if upload.vector is not None and places[i] >= 0]
        vectors = np.array([uploads[i].vector for i in usable])
        index = PhotoIndex.build(vectors, exact_up_to=vectors.size) if usable else None
        return cls([uploads[i] for i in usable], np.array(places, np.int32)[usable], index)
