"""Changes that touch both the store and HOME's pictures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from megusta_embeddings.cache import digest
from megusta_embeddings.decoding import PhotoError, reencoded
from megusta_recommender.deleting import unshown, voided_by
from megusta_recommender.home import Home
from megusta_recommender.photo_files import THUMBNAIL_SIDE, UPLOAD_SIDE
from megusta_recommender.requests import Event, past_moment
from megusta_recommender.serving.following import FollowedStore
from megusta_recommender.store.records import (
    SECONDS_A_DAY,
    LivePhoto,
    LiveReview,
    Tombstone,
    composed,
    today,
    user_key,
)


class Received(NamedTuple):
    """A photo ready to keep. The original is not kept, nor with it where and when it was taken."""

    photo: LivePhoto
    jpeg: bytes
    thumbnail: bytes


def received(original: bytes, restaurant_id: str, key: str = "") -> Received:
    jpeg = reencoded(original, UPLOAD_SIDE)
    content = digest(jpeg)
    # From the content, so that a photo sent twice is one photo.
    photo_id = digest(f"{content}{key}".encode())[:20]
    photo = LivePhoto(composed(restaurant_id), photo_id, content, key)
    return Received(photo, jpeg, reencoded(jpeg, THUMBNAIL_SIDE))


def store_feedback(home: Home, store: FollowedStore, events: Sequence[Event]) -> None:
    arrived = today()
    reviews, photos = [], []
    for number, event in enumerate(events):
        day = None if event.date is None else past_moment(event.date).timestamp() / SECONDS_A_DAY
        beats_data = day is None and event.rating is not None
        review = LiveReview(composed(event.restaurant_id), event.rating, day, arrived, beats_data)
        reviews.append((composed(event.user_id), review))
        if event.photo is not None:
            with naming(f"$.events[{number}].photo"):
                photos.append(received(event.photo, event.restaurant_id, user_key(event.user_id)))
    store_all(home, store, reviews, photos)


def store_all(
    home: Home, store: FollowedStore, reviews: Sequence[tuple[str, LiveReview]], photos: Sequence[Received]
) -> None:
    # Files are written and removed only within a change, so that an upload and a deletion never cross.
    with store.writing() as writer:
        writer.put_reviews(reviews)
        for photo, jpeg, thumbnail in photos:
            home.photos.keep_upload(photo.digest, jpeg, thumbnail)
            writer.add_photo(photo)


def bury(home: Home, store: FollowedStore, tombstone: Tombstone) -> None:
    """Files go before the commit: if that fails, sending the deletion again finishes the work."""
    tombstone = tombstone._replace(restaurant_id=composed(tombstone.restaurant_id))
    versions = home.readable_versions()
    trained = voided_by(tombstone, versions)
    with store.writing() as writer:
        home.photos.remove(unshown(writer.bury(tombstone) | trained, versions, writer.connection))


@contextmanager
def naming(field: str) -> Iterator[None]:
    try:
        yield
    except PhotoError as error:
        raise type(error)(f"{error} - at `{field}`") from error
