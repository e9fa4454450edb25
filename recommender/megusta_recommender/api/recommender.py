"""Defines `Recommender`, with one method for each request of the service, the command line and Python."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self, cast

import msgspec
import numpy as np

from megusta_common.errors import Conflict, NotFound
from megusta_recommender.api.bulk import ListBatch, PairScores, rank_in_batches, score_pairs
from megusta_recommender.api.items import build_items, build_scores, photos_by_appeal
from megusta_recommender.api.photo_search import nearest_restaurants
from megusta_recommender.api.queries import build_query
from megusta_recommender.api.word_search import search_words
from megusta_recommender.core.arrays import padded
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live import writes
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.receiving import SentPhoto, photo_vector, receive_photos
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.user_record import UserRecord
from megusta_recommender.live.users import (
    UserLookup,
    check_ratings,
    newcomer_profile,
)
from megusta_recommender.ranking.diversity import diversified
from megusta_recommender.ranking.explanations import explained
from megusta_recommender.ranking.lists import rank_each, rank_group
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import REPORT, Version
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.changes import (
    FeedbackRequest,
    RestaurantPatch,
    RestaurantRequest,
    UserRequest,
)
from megusta_recommender.schemas.requests import (
    Id,
    ListRequest,
    Photo,
    RecommendationsRequest,
    ScoresRequest,
    check_arguments,
)
from megusta_recommender.schemas.search import SearchRequest
from megusta_recommender.store.records import Tombstone


class Recommender:
    """Answers requests from a model. Threads may share one, but a process must open its own, after any fork.

    A method with a `request` takes either that, parsed already, or its fields as keywords:

        recommender.recommend(user_id="ana", limit=5).items
    """

    def __init__(self, source: ModelCache | Snapshot) -> None:
        self._source: ModelCache | Snapshot | None = source
        self._users = UserLookup(source.store if isinstance(source, ModelCache) else None)
        self._reopen_lock = threading.Lock()

    @classmethod
    def open(cls, home: Path | str, database: str | None = None) -> Self:
        """Answers from HOME's current version and live store, and follows both as they change."""
        return cls(ModelCache(Home(Path(home), database)))

    @classmethod
    def of(cls, version: Version) -> Self:
        """Answers from one version as it was trained. With no store, it sees no change and takes none."""
        return cls(Snapshot.from_version(version))

    def close(self) -> None:
        """Lets go of the store, and of the versions, which may then be pruned."""
        if isinstance(self._source, ModelCache):
            self._source.store.close()
        self._source = None

    def catch_up(self) -> replies.Stamp:
        """Takes in promotions and live changes, and says which version answers and whether it is stale."""
        return self._snapshot().stamp

    def is_store_replaced(self) -> bool:
        """Returns whether HOME's store was removed or replaced. The next call opens the new one, or fails."""
        return isinstance(source := self._source, ModelCache) and source.is_replaced()

    # Scores and lists

    def scores(self, request: ScoresRequest | None = None, /, **fields: Any) -> replies.Scores:
        """Scores some restaurants for one user, and in the light of a photo if the request has one."""
        return self.score_batch([ScoresRequest.of(request, fields)])[0]

    def score_batch(self, requests: Sequence[ScoresRequest]) -> list[replies.Scores]:
        """Answers in one pass several requests that name the same version. One with a photo comes alone."""
        snapshot = self._snapshot(requests[0].version)
        model, photo, threshold = snapshot.model, None, snapshot.model.threshold
        profiles = [self._users.profile(snapshot, request.user_id) for request in requests]
        if requests[0].photo is not None:
            photo = model.photo_projection(photo_vector(requests[0].photo, snapshot.version)[None])
            threshold = model.threshold_given_photo
        rows = padded([list(map(snapshot.listed_row, request.restaurant_ids)) for request in requests])
        predictions, answers = model.predict(build_query(snapshot, profiles, requests, photo), rows), []
        for number, (request, profile) in enumerate(zip(requests, profiles, strict=True)):
            items = build_scores(snapshot, request, predictions.take(number), threshold)
            answers.append(replies.Scores(**snapshot.stamp, personalized=profile.is_known, items=items))
        return answers

    def score_pairs(self, user_ids: Sequence[str], restaurant_ids: Sequence[str]) -> PairScores:
        """Returns, as arrays, what `scores` gives for each user with the restaurant at that position."""
        user_ids, restaurant_ids = list(user_ids), list(restaurant_ids)
        check_arguments(list[Id], user_ids=user_ids, restaurant_ids=restaurant_ids)
        snapshot = self._snapshot()
        return score_pairs(snapshot, self._users, user_ids, restaurant_ids)

    def recommend(self, request: RecommendationsRequest | None = None, /, **fields: Any) -> replies.Items:
        """Recommends restaurants to a user, a newcomer or a group."""
        request = RecommendationsRequest.of(request, fields)
        if not request.user_ids:
            return self.recommend_batch([request])[0]
        snapshot = self._snapshot(request.version)
        members = dict.fromkeys(map(normalised_id, request.user_ids))
        profiles = [self._users.profile(snapshot, user_id) for user_id in members]
        query, allowed = build_query(snapshot, profiles, [request]), snapshot.allowed(request)
        ranked = rank_group(snapshot.model, query, request, allowed)
        ranked = diversified(snapshot, ranked, query, request, allowed)
        return _list_reply(snapshot, ranked, profiles, request)

    def recommend_batch(self, requests: Sequence[RecommendationsRequest]) -> list[replies.Items]:
        """Answers in one pass several requests that name the same version and are each for one user."""
        snapshot = self._snapshot(requests[0].version)
        profiles = [
            self._users.profile(snapshot, request.user_id)
            if request.history is None
            else newcomer_profile(snapshot, request.history)
            for request in requests
        ]
        query = build_query(snapshot, profiles, requests)
        asked = list(zip(requests, map(snapshot.allowed, requests), strict=True))
        batch, lists = rank_each(snapshot.model, query, asked), []
        for number, (request, allowed) in enumerate(asked):
            ranked = diversified(
                snapshot, batch.list_of(number, request.limit), query, request, allowed, number
            )
            lists.append(_list_reply(snapshot, ranked, [profiles[number]], request))
        return lists

    def recommend_all(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[tuple[str, replies.Items]]:
        """Yields each user's id with what `recommend` gives them, by default for all with a review."""
        for snapshot, ids, profiles, ranked, request in self.batches(limit, user_ids, **fields):
            for number, (user_id, profile) in enumerate(zip(ids, profiles, strict=True)):
                yield user_id, _list_reply(snapshot, ranked.list_of(number), [profile], request)

    def batches(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[ListBatch]:
        """Yields the lists of `recommend_all` as batches of arrays, for `megusta recommend` to write."""
        request = RecommendationsRequest.of(None, {**fields, "limit": limit, "history": []})
        snapshot = self._snapshot(request.version)
        if user_ids is None:
            return rank_in_batches(snapshot, self._users.all_profiles(snapshot), request)
        user_ids = user_ids if isinstance(user_ids, str) else list(user_ids)
        check_arguments(list[Id], user_ids=user_ids)
        return rank_in_batches(snapshot, self._users.profiles(snapshot, iter(user_ids)), request)

    def similar(self, restaurant_id: str, request: ListRequest | None = None, **fields: Any) -> replies.Items:
        """Lists the restaurants most like this one. `user_id` decides scores and photos, not the order."""
        check_arguments(Id, restaurant_id=restaurant_id)
        request = ListRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        row = snapshot.find(restaurant_id)
        profile, allowed = self._users.profile(snapshot, request.user_id), snapshot.allowed(request)
        if len(dismissed := Query.of_profiles([profile]).dismissed()):
            allowed = np.ones(len(snapshot), bool) if allowed is None else allowed.copy()
            allowed[dismissed] = False
        rows, similarities = snapshot.model.similar(row, request.limit, allowed)
        return _similarity_reply(snapshot, profile, request, rows.tolist(), similarities.tolist())

    def search_words(self, request: SearchRequest | None = None, /, **fields: Any) -> replies.Items:
        """Lists the restaurants that the words `q` describe, visited or not, each with what matched."""
        request = SearchRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        profile = self._users.profile(snapshot, request.user_id)
        items = search_words(snapshot, request, profile)
        return replies.Items(**snapshot.stamp, personalized=profile.is_known, items=items)

    def search(
        self, photo: bytes | str | None = None, request: ListRequest | None = None, **fields: Any
    ) -> replies.Items:
        """Lists the restaurants with a photo most like this one. Given words or `q`, it searches by them."""
        if photo is None or isinstance(photo, str):
            words = fields if photo is None else fields | {"q": photo}
            return self.search_words(cast(SearchRequest | None, request), **words)
        request = ListRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        vector = photo_vector(photo, snapshot.version)
        matches = nearest_restaurants(snapshot, vector, snapshot.allowed(request), request.limit)
        rows, cosines = [match.row for match in matches], [match.cosine for match in matches]
        reply = _similarity_reply(
            snapshot, self._users.profile(snapshot, request.user_id), request, rows, cosines
        )
        photo_ids = [snapshot.live_photos.photo_id(match.picture) for match in matches]
        reply.items = _with_field(reply.items, "photo_id", photo_ids)
        return reply

    def embed(self, photo: bytes, version: str | None = None) -> replies.Embedding:
        """Returns the photo's vector, from the version's encoder."""
        snapshot = self._snapshot(version)
        return replies.Embedding(**snapshot.stamp, vector=photo_vector(photo, snapshot.version).tolist())

    # Restaurants and their photos

    def restaurant(self, restaurant_id: str, version: str | None = None) -> replies.RestaurantReply:
        """Returns what is known of a restaurant, with the photo that a stranger would see."""
        check_arguments(Id, restaurant_id=restaurant_id)
        snapshot = self._snapshot(version)
        row = snapshot.find(restaurant_id)
        photo_id = next(iter(photos_by_appeal(snapshot, row, self._users.profile(snapshot, None))), None)
        facts = msgspec.structs.asdict(snapshot.restaurant(row))
        return replies.RestaurantReply(**snapshot.stamp, photo_id=photo_id, **facts)

    def put_restaurant(
        self, restaurant_id: str, request: RestaurantRequest | None = None, **fields: Any
    ) -> replies.RestaurantReply:
        """Adds a restaurant, or replaces all that is known of one but its photos."""
        check_arguments(Id, restaurant_id=restaurant_id)
        restaurant = RestaurantRequest.of(request, fields).restaurant(restaurant_id)
        with self._model_cache().store.writing() as writer:
            writer.put_restaurant(restaurant)
        return replies.RestaurantReply(**self.catch_up(), **msgspec.structs.asdict(restaurant))

    def patch_restaurant(
        self, restaurant_id: str, request: RestaurantPatch | None = None, **fields: Any
    ) -> replies.RestaurantReply:
        """Changes only the fields given, and clears those that are None."""
        check_arguments(Id, restaurant_id=restaurant_id)
        restaurant_id, model_cache = normalised_id(restaurant_id), self._model_cache()
        changes = RestaurantPatch.of(request, fields).changes(restaurant_id)
        model_cache.writable().find(restaurant_id)
        if changes:
            with model_cache.store.writing() as writer:
                writer.patch_restaurant(restaurant_id, changes)
        return self.restaurant(restaurant_id)

    def delete_restaurant(self, restaurant_id: str) -> replies.Deleted:
        """Deletes a restaurant and its photos. Its reviews belong to their authors, and stay."""
        check_arguments(Id, restaurant_id=restaurant_id)
        self._model_cache().writable().find(restaurant_id)
        return self._apply_tombstone(restaurant_id=restaurant_id)

    def photos(
        self, restaurant_id: str, user_id: str | None = None, version: str | None = None
    ) -> replies.Photos:
        """Lists a restaurant's photos, the most appealing to this user first."""
        check_arguments(Id, restaurant_id=restaurant_id)
        check_arguments(Id | None, user_id=user_id)
        snapshot = self._snapshot(version)
        profile = self._users.profile(snapshot, user_id)
        photo_ids = photos_by_appeal(snapshot, snapshot.find(restaurant_id), profile)
        items = [replies.Photo(normalised_id(restaurant_id), photo_id) for photo_id in photo_ids]
        return replies.Photos(**snapshot.stamp, personalized=profile.is_known, items=items)

    def thumbnail(self, restaurant_id: str, photo_id: str, version: str | None = None) -> bytes:
        """Returns a photo's thumbnail, as a JPEG."""
        check_arguments(Id, restaurant_id=restaurant_id, photo_id=photo_id)
        digest = self._snapshot(version).digest(restaurant_id, photo_id)
        try:
            return self._model_cache().home.photos.thumbnail(digest).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"Photo {photo_id!r} has no thumbnail. The next training makes one.") from None

    def add_photo(self, restaurant_id: str, photo: bytes) -> replies.PhotoAdded:
        """Embeds a photo and stores it as one of the restaurant's."""
        check_arguments(Id, restaurant_id=restaurant_id)
        check_arguments(Photo, photo=photo)
        restaurant_id, model_cache = normalised_id(restaurant_id), self._model_cache()
        model_cache.writable().find(restaurant_id)
        upload = SentPhoto("photo", photo, restaurant_id)
        (received,) = receive_photos([upload], *model_cache.loaded_versions())
        writes.store_all(model_cache.home, model_cache.store, [], [received])
        photo_id = received.photo.photo_id
        return replies.PhotoAdded(**self.catch_up(), restaurant_id=restaurant_id, photo_id=photo_id)

    def delete_photo(self, restaurant_id: str, photo_id: str) -> replies.Deleted:
        """Deletes a photo from every version and every later training."""
        check_arguments(Id, restaurant_id=restaurant_id, photo_id=photo_id)
        self._model_cache().writable().digest(restaurant_id, photo_id)
        return self._apply_tombstone(restaurant_id=restaurant_id, photo_id=photo_id)

    # Users and their reviews

    def feedback(self, request: FeedbackRequest | None = None, /, **fields: Any) -> replies.Accepted:
        """Stores events. One for an unknown restaurant is kept, and counts once the restaurant is known."""
        events, model_cache = FeedbackRequest.of(request, fields).events, self._model_cache()
        snapshot = model_cache.writable()
        check_ratings(events, snapshot.version.scale, "events")
        writes.store_feedback(model_cache.home, model_cache.store, events, *model_cache.loaded_versions())
        ids = dict.fromkeys(normalised_id(event.restaurant_id) for event in events)
        unknown = [restaurant_id for restaurant_id in ids if snapshot.listed_row(restaurant_id) < 0]
        return replies.Accepted(**self.catch_up(), accepted=len(events), unknown_restaurants=unknown)

    def user(self, user_id: str, version: str | None = None, **fields: Any) -> replies.User:
        """Returns all that is held on a user. `limit` and `offset` choose a page of their events."""
        check_arguments(Id, user_id=user_id)
        page, snapshot = UserRequest.of(None, fields), self._snapshot(version)
        store = self._model_cache().store
        record = UserRecord(store, snapshot, user_id)
        photos = [replies.Photo(*ids) for ids in snapshot.live_photos.by_user(store.user_key(user_id))]
        if not record and not photos:
            raise NotFound("Nothing is held on this user.")
        return replies.User(
            **snapshot.stamp,
            user_id=normalised_id(user_id),
            reviews=record.reviews(),
            events=record.events(page.offset, page.limit),
            event_count=len(record),
            photos=photos,
        )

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

    # Versions

    def overview(self, version: str | None = None) -> replies.Overview:
        """Returns the rating scale, and the cities and categories that a client can filter by."""
        snapshot = self._snapshot(version)
        trained = snapshot.version
        return replies.Overview(
            **snapshot.stamp,
            lowest_rating=trained.scale.low,
            highest_rating=trained.scale.high,
            like_from=trained.scale.like_from,
            searches_photos=trained.encoder is not None,
            cities=trained.manifest.cities,
            categories=trained.manifest.categories,
        )

    def versions(self) -> replies.Versions:
        """Lists HOME's versions, newest first."""
        return replies.Versions(**self.catch_up(), items=self._model_cache().home.summaries())

    def report(self, version: str) -> bytes:
        """Returns the HTML report that training wrote on a version."""
        try:
            return (self._model_cache().home.folder(version) / REPORT).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"Version {version} has no report.") from None

    def _model_cache(self) -> ModelCache:
        """Returns the model cache, opened anew if HOME's store was replaced."""
        if not isinstance(model_cache := self._source, ModelCache):
            raise Conflict("This recommender is closed, or has no HOME.")
        if not model_cache.is_replaced():
            return model_cache
        with self._reopen_lock:
            if self._source is model_cache:
                reopened = model_cache.reopened()
                self._users, self._source = UserLookup(reopened.store), reopened
        return self._model_cache()

    def _snapshot(self, version: str | None = None) -> Snapshot:
        if isinstance(self._source, Snapshot) and version in (None, self._source.version.name):
            return self._source
        return self._model_cache().snapshot(version)

    def _apply_tombstone(
        self, user_id: str | None = None, restaurant_id: str = "", photo_id: str = ""
    ) -> replies.Deleted:
        model_cache = self._model_cache()
        key = "" if user_id is None else model_cache.store.user_key(user_id)
        tombstone = Tombstone(key, normalised_id(restaurant_id), normalised_id(photo_id))
        writes.apply_tombstone(model_cache.home, model_cache.store, tombstone)
        return replies.Deleted(**self.catch_up())


def _list_reply(
    snapshot: Snapshot, ranked: Ranked, profiles: list[UserProfile], request: RecommendationsRequest
) -> replies.Items:
    items = build_items(snapshot, ranked, profiles, request.point)
    if request.explain and items:
        query = build_query(snapshot, profiles, [request])
        reasons, effects = zip(*explained(snapshot, profiles, query, ranked.rows), strict=True)
        items = _with_field(_with_field(items, "reasons", reasons), "effects", effects)
    personalized = any(profile.is_known for profile in profiles)
    return replies.Items(**snapshot.stamp, personalized=personalized, items=items)


def _similarity_reply(
    snapshot: Snapshot, profile: UserProfile, request: ListRequest, rows: list[int], similarities: list[float]
) -> replies.Items:
    predictions = snapshot.model.predict(build_query(snapshot, [profile], [request]), padded([rows])).take(0)
    items = _with_field(
        build_items(snapshot, predictions, [profile], request.point), "similarity", similarities
    )
    return replies.Items(**snapshot.stamp, personalized=profile.is_known, items=items)


def _with_field(items: list[replies.Item], field: str, values: Sequence[object]) -> list[replies.Item]:
    return [
        msgspec.structs.replace(item, **{field: value}) for item, value in zip(items, values, strict=True)
    ]
