"""Makes the changes that touch both the store and HOME's photo files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime

from megusta_recommender.data.dataset import SECONDS_A_DAY, today
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.precedence import LiveReview, end_of_day
from megusta_recommender.data.values import clean_text
from megusta_recommender.live.receiving import ReceivedPhoto, SentPhoto, receive_photos
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.photo_files import digests_deleted_by, unreferenced_digests
from megusta_recommender.registry.version import Version
from megusta_recommender.schemas.changes import Event
from megusta_recommender.schemas.requests import Visit, past_moment
from megusta_recommender.store.records import LiveEvent, Tombstone
from megusta_recommender.store.writer import Writer


def store_feedback(home: Home, store: LiveStore, events: Sequence[Event], *versions: Version) -> None:
    """Appends a request's events to the log, and embeds their photos for each of `versions`."""
    arrived = today()
    live_events, photos = [], []
    for number, event in enumerate(events):
        review, event_id = (
            as_review(event, arrived, event.text),
            event.event_id and normalised_id(event.event_id),
        )
        details = event_id, event.cancellation, event.request_id, event.value
        live_events.append(LiveEvent(normalised_id(event.user_id), review, *details))
        if event.photo is not None:
            field = f"$.events[{number}].photo"
            photos.append(SentPhoto(field, event.photo, review.restaurant_id, store.user_key(event.user_id)))
    store_all(home, store, live_events, receive_photos(photos, *versions))


def as_review(event: Visit, arrived: float, text: str | None = None) -> LiveReview:
    """Converts an event of a request, with its date in days."""
    day, until, utc_offset = (None, arrived, None) if event.date is None else _parse_date(event.date)
    restaurant_id, text = normalised_id(event.restaurant_id), text and clean_text(text)
    return LiveReview(restaurant_id, event.rating, day, arrived, until, event.kind, utc_offset, text or None)


def store_all(
    home: Home, store: LiveStore, events: Sequence[LiveEvent], photos: Sequence[ReceivedPhoto]
) -> None:
    """Stores events and photos as one change."""
    # Files are written and removed only within a change, so that an upload and a deletion never cross.
    with store.writing() as writer:
        writer.append_events(events)
        home.photos.keep_uploads([received.files for received in photos])
        for received in photos:
            writer.add_photo(received.photo)


def apply_tombstone(
    home: Home, store: LiveStore, tombstone: Tombstone, first: Callable[[Writer], None] | None = None
) -> None:
    """Deletes what a tombstone covers, after calling `first` in the same change.

    Files go before the commit, so a retry finishes a failed one.
    """
    with home.folders.read_lock():
        versions = home.readable_versions()
        trained = digests_deleted_by({tombstone}, versions)
        with store.writing() as writer:
            if first:
                first(writer)
            home.photos.remove_soon(
                unreferenced_digests(writer.apply_tombstone(tombstone) | trained, versions, writer.connection)
            )
    home.after_deletion()


def _parse_date(text: str) -> tuple[float, float, int | None]:
    """Returns the first and the last moment of a date or a time in days, and any offset in seconds."""
    first = past_moment(text).timestamp() / SECONDS_A_DAY
    with suppress(ValueError):
        date.fromisoformat(text)
        return first, end_of_day(first), None
    offset = datetime.fromisoformat(text).utcoffset()
    return first, first, None if offset is None else int(offset.total_seconds())
