"""Holds `Recommender`'s methods for users: their events, their preferences and their erasure."""

from itertools import islice
from typing import Any

from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.api.base import RecommenderBase
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.preferences import Preferences
from megusta_recommender.live import writes
from megusta_recommender.live.accounts import merge_into
from megusta_recommender.live.user_record import UserRecord
from megusta_recommender.live.users import (
    check_ratings,
)
from megusta_recommender.ranking.preferences import visits_worth
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.changes import (
    FeedbackRequest,
    MergeRequest,
    PreferencesRequest,
    UserRequest,
)
from megusta_recommender.schemas.requests import (
    Id,
    check_arguments,
)


class UserMethods(RecommenderBase):
    def feedback(self, request: FeedbackRequest | None = None, /, **fields: Any) -> replies.Accepted:
        """Stores events. One for an unknown restaurant is kept, and counts once the restaurant is known."""
        events, model_cache = FeedbackRequest.of(request, fields).events, self._model_cache()
        snapshot = model_cache.writable()
        check_ratings(events, snapshot.version.scale, "events")
        writes.store_feedback(model_cache.home, model_cache.store, events, *model_cache.loaded_versions())
        self._request_log().start()  # it attributes them
        ids = dict.fromkeys(normalised_id(event.restaurant_id) for event in events)
        unknown = [restaurant_id for restaurant_id in ids if snapshot.listed_row(restaurant_id) < 0]
        return replies.Accepted(**self.catch_up(), accepted=len(events), unknown_restaurants=unknown)

    def user(self, user_id: str, version: str | None = None, **fields: Any) -> replies.User:
        """Returns what is held on a user, but for their logged lists. `limit` and `offset` page events."""
        check_arguments(Id, user_id=user_id)
        page, snapshot = UserRequest.of(None, fields), self._snapshot(version)
        store = self._model_cache().store
        record = UserRecord(store, snapshot, user_id)
        photos = [replies.Photo(*ids) for ids in snapshot.live_photos.by_user(store.user_key(user_id))]
        stated = self._users.profile(snapshot, user_id).preferences
        if not (record or photos or stated):
            raise NotFound("This user has no events, photos or preferences.")
        return replies.User(
            **snapshot.stamp,
            user_id=normalised_id(user_id),
            reviews=record.reviews(),
            events=record.events(page.offset, page.limit),
            event_count=len(record),
            photos=photos,
            preferences=replies.StatedPreferences(**_stated_fields(stated)) if stated else None,
        )

    def put_preferences(
        self, user_id: str, request: PreferencesRequest | None = None, /, **fields: Any
    ) -> replies.PreferencesReply:
        """Replaces what a user has said that they like, avoid and need."""
        check_arguments(Id, user_id=user_id)
        request, model_cache = PreferencesRequest.of(request, fields), self._model_cache()
        stated = request.preferences(visits_worth(self._users.profile(model_cache.writable(), user_id)))
        with model_cache.store.writing() as writer:
            writer.put_preferences(user_id := normalised_id(user_id), stated)
        return replies.PreferencesReply(**self.catch_up(), user_id=user_id, **_stated_fields(stated))

    def preferences(self, user_id: str) -> replies.PreferencesReply:
        """Returns a user's preferences, which are empty if they have stated none."""
        check_arguments(Id, user_id=user_id)
        snapshot = self._snapshot()
        fields = _stated_fields(self._users.profile(snapshot, user_id).preferences or Preferences())
        return replies.PreferencesReply(**snapshot.stamp, user_id=normalised_id(user_id), **fields)

    def merge_user(
        self, user_id: str, request: MergeRequest | None = None, /, **fields: Any
    ) -> replies.Merged:
        """Moves all that is held under `anonymous_id` to this user. Doing it again changes nothing."""
        check_arguments(Id, user_id=user_id)
        anonymous_id = normalised_id(MergeRequest.of(request, fields).anonymous_id)
        if anonymous_id == (user_id := normalised_id(user_id)):
            raise InvalidRequest("Expected another id than the account's own - at `$.anonymous_id`")
        self._request_log().flush()
        count = merge_into(self._model_cache(), user_id, anonymous_id)
        return replies.Merged(**self.catch_up(), user_id=user_id, merged_events=count)

    def some_users(self) -> replies.Users:
        """Names a few users who have reviews, to try the recommender with."""
        snapshot = self._snapshot()
        user_ids = [user_id for user_id, _ in islice(self._users.all_profiles(snapshot), 20)]
        return replies.Users(**snapshot.stamp, user_ids=user_ids)

    def delete_review(self, user_id: str, restaurant_id: str) -> replies.Deleted:
        """Deletes all of a user's events at one restaurant, and the photos that came with them."""
        check_arguments(Id, user_id=user_id, restaurant_id=restaurant_id)
        model_cache = self._model_cache()
        record = UserRecord(model_cache.store, model_cache.writable(), user_id)
        if not record.has_events_at(normalised_id(restaurant_id)):
            raise NotFound(f"This user has no review of {restaurant_id!r}.")
        return self._apply_tombstone(user_id, restaurant_id)

    def erase_user(self, user_id: str) -> replies.Deleted:
        """Erases a user. It succeeds for an unknown one too, who may be in DATA not yet trained on."""
        check_arguments(Id, user_id=user_id)
        return self._apply_tombstone(user_id)


def _stated_fields(stated: Preferences) -> dict[str, Any]:
    return {name: getattr(stated, name) for name in replies.StatedPreferences.__struct_fields__}
