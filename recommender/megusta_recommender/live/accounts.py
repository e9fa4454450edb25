"""Merges an anonymous id into an account: all that is held under it moves, and it is erased."""

from collections.abc import Iterator

import numpy as np

from megusta_recommender.core.query import as_given
from megusta_recommender.data.dataset import Events, today
from megusta_recommender.data.precedence import LiveReview
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.live.merging import columns_of
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.user_record import UserRecord
from megusta_recommender.live.users import UserLookup
from megusta_recommender.live.writes import apply_tombstone
from megusta_recommender.ranking.preferences import visits_worth
from megusta_recommender.store import queries
from megusta_recommender.store.list_log import read_lists
from megusta_recommender.store.records import LiveEvent, Tombstone
from megusta_recommender.store.writer import Writer


def merge_into(model_cache: ModelCache, user_id: str, anonymous_id: str) -> int:
    """Makes the merge as one change, and returns how many events the anonymous id had."""
    store, snapshot = model_cache.store, model_cache.writable()
    old_key, new_key = store.user_key(anonymous_id), store.user_key(user_id)
    record = UserRecord(store, snapshot, anonymous_id)
    own, anonymous = (UserLookup(store).profile(snapshot, each) for each in (user_id, anonymous_id))
    with store.primary().reading() as connection:
        if not (record or anonymous.preferences or read_lists(connection, old_key, None, None, 1)):
            return 0

    def move(writer: Writer) -> None:
        trained = _trained_events(snapshot, record.from_data, user_id, old_key)
        writer.append_events([*trained, *queries.events_of(writer.connection, old_key, user_id)])
        stated = queries.preferences_among(writer.connection, [old_key, new_key])
        if stated:
            worths = visits_worth(own), visits_worth(anonymous)
            writer.put_preferences(user_id, _united(stated.get(new_key), stated.get(old_key), *worths))
        writer.reassign(old_key, new_key)

    apply_tombstone(model_cache.home, store, Tombstone(old_key), first=move)
    return len(record)


def _trained_events(snapshot: Snapshot, events: Events, user_id: str, old_key: str) -> Iterator[LiveEvent]:
    """Yields DATA's events as if they were sent now. An undated one gets an id, so that repeats count."""
    now = today()
    for number, (_, row, rating, day, kind, hours) in enumerate(
        zip(*(column.tolist() for column in columns_of(events)), strict=True)
    ):
        is_undated, offset = np.isnan(day), None if np.isnan(hours) else round(hours * 3600)
        date, until = (None, now) if is_undated else (day, day)
        review = LiveReview(
            snapshot.restaurant(row).restaurant_id, as_given(rating), date, now, until, kind, offset
        )
        yield LiveEvent(user_id, review, f"merged-{old_key[-8:]}-{number}" if is_undated else None)


def _united(
    own: Preferences | None, other: Preferences | None, own_worth: float, other_worth: float
) -> Preferences:
    """Unites two sets of preferences. The likes go on fading from where the fresher of them had come."""
    stated = [(each, worth) for each, worth in ((own, own_worth), (other, other_worth)) if each]
    since = min((worth - each.events_before for each, worth in stated if each.categories), default=0)
    liked, excluded, needed = (
        tuple(dict.fromkeys(name for each, _ in stated for name in getattr(each, field)))
        for field in ("categories", "exclude_categories", "attributes")
    )
    return Preferences(liked, excluded, needed, own_worth + other_worth - max(since, 0))
