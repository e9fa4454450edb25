"""Photos as a request brings them: decoded, made ready to keep, or turned into a vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from megusta_embeddings.cache import digest
from megusta_embeddings.decoding import PhotoError, reencoded
from megusta_recommender.errors import Conflict
from megusta_recommender.model.arrays import Floats
from megusta_recommender.photo_files import THUMBNAIL_SIDE, UPLOAD_SIDE, PhotoFiles
from megusta_recommender.requests import Photo, check_arguments
from megusta_recommender.store.records import LivePhoto
from megusta_recommender.version import Version


class SentPhoto(NamedTuple):
    field: str  # where it stands in the request, for errors
    content: bytes
    restaurant_id: str
    user_key: str = ""


class ReceivedPhoto(NamedTuple):
    """A photo ready to keep. The original is not kept, nor with it where and when it was taken."""

    photo: LivePhoto
    jpeg: bytes
    thumbnail: bytes

    def save(self, files: PhotoFiles) -> None:
        files.keep_upload(self.photo.digest, self.jpeg, self.thumbnail)


def receive_photos(photos: Sequence[SentPhoto], version: Version) -> list[ReceivedPhoto]:
    """Prepares all the photos of one request, or refuses the first that cannot be read."""
    return [_received(photo) for photo in photos]


def photo_vector(photo: bytes, version: Version) -> Floats:
    check_arguments(Photo, photo=photo)
    if not version.encoder:
        raise Conflict(f"Version {version.name} was trained without photos, and so cannot read one.")
    with _naming("photo"):
        return version.encoder.embed(photo)


def _received(sent: SentPhoto) -> ReceivedPhoto:
    with _naming(sent.field):
        jpeg = reencoded(sent.content, UPLOAD_SIDE)
    content = digest(jpeg)
    # From the content, so that a photo sent twice is one photo.
    photo_id = digest(f"{content}{sent.user_key}".encode())[:20]
    photo = LivePhoto(sent.restaurant_id, photo_id, content, sent.user_key)
    return ReceivedPhoto(photo, jpeg, reencoded(jpeg, THUMBNAIL_SIDE))


@contextmanager
def _naming(field: str) -> Iterator[None]:
    try:
        yield
    except PhotoError as error:
        raise type(error)(f"{error} - at `{field}`") from error
