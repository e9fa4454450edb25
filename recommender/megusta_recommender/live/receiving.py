"""Decodes the photos that a request brings, to keep them or to turn them into vectors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from megusta_common.errors import Conflict
from megusta_embeddings.cache import digest
from megusta_embeddings.decoder import Decoder
from megusta_embeddings.decoding import PhotoError
from megusta_recommender.core.arrays import Floats
from megusta_recommender.registry.photo_files import THUMBNAIL_SIDE, UPLOAD_SIDE, NewPhoto
from megusta_recommender.registry.version import Version
from megusta_recommender.schemas.requests import Photo, check_arguments
from megusta_recommender.store.records import LivePhoto


class SentPhoto(NamedTuple):
    """Holds a photo as it was sent."""

    field: str  # where it stands in the request, for errors
    content: bytes
    restaurant_id: str
    user_key: str = ""


class ReceivedPhoto(NamedTuple):
    """Holds a photo that is ready to keep. The original goes, and with it where and when it was taken."""

    photo: LivePhoto
    files: NewPhoto


def receive_photos(photos: Sequence[SentPhoto], *versions: Version) -> list[ReceivedPhoto]:
    """Prepares all the photos of one request, or refuses the first that cannot be read.

    They are embedded here for each of `versions`, so that no other request has to wait while they are.
    """
    decoder = Decoder([sent.content for sent in photos])
    prepared = [_reencode(sent, decoder) for sent in photos]  # all first, so that a refusal comes early
    encoders = {version.encoder.key: version.encoder for version in versions if version.encoder}
    received = []
    for photo, jpeg, thumbnail in prepared:
        vectors = {key: encoder.embed(jpeg) for key, encoder in encoders.items()}
        received.append(ReceivedPhoto(photo, NewPhoto(photo.digest, jpeg, thumbnail, vectors)))
    return received


def photo_vector(photo: bytes, version: Version) -> Floats:
    """Embeds a query's photo with the version's encoder, and keeps nothing."""
    check_arguments(Photo, photo=photo)
    if not version.encoder:
        raise Conflict(f"Version {version.name} was trained without photos, and so cannot read one.")
    side, margin = version.encoder.spec.side, version.encoder.spec.margin
    with _naming_field("photo"):
        pixels = Decoder([photo]).decode_square(photo, side, margin)
    return version.encoder.embed_picture(np.frombuffer(pixels, np.uint8).reshape(side, side, 3))


def _reencode(sent: SentPhoto, decoder: Decoder) -> tuple[LivePhoto, bytes, bytes]:
    with _naming_field(sent.field):
        jpeg = decoder.reencode(sent.content, UPLOAD_SIDE)
        thumbnail = decoder.reencode(jpeg, THUMBNAIL_SIDE)
    content = digest(jpeg)
    # From the content, so that a photo sent twice is one photo.
    photo_id = digest(f"{content}{sent.user_key}".encode())[:20]
    return LivePhoto(sent.restaurant_id, photo_id, content, sent.user_key), jpeg, thumbnail


@contextmanager
def _naming_field(field: str) -> Iterator[None]:
    try:
        yield
    except PhotoError as error:
        raise type(error)(f"{error} - at `{field}`") from error
