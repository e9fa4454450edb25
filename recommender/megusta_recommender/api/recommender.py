"""`Recommender`: one method for each thing that the service, the command line and Python can ask."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import Conflict, NotFound
from megusta_recommender.api.bulk import Lists, PairScores, in_batches, scored_pairs
from megusta_recommender.api.items import items_of, photos_by_appeal, scores_of
from megusta_recommender.api.photo_search import nearest_restaurants
from megusta_recommender.core.arrays import padded
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live import writes
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.receiving import SentPhoto, photo_vector, receive_photos
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import (
    UserLookup,
    check_ratings,
    held_reviews,
    live_changes,
    newcomer_profile,
)
from megusta_recommender.ranking.explanations import explained
from megusta_recommender.ranking.lists import rank_each, rank_group
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.ranking.variety import varied
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import REPORT, Version
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.requests import (
    FeedbackRequest,
    Id,
    ListRequest,
    Photo,
    RecommendationsRequest,
    RestaurantPatch,
    RestaurantRequest,
    ScoresRequest,
    check_arguments,
)
from megusta_recommender.store.records import Tombstone


class Recommender:
    """Threads may share one. A process must open its own, after any fork.

    A method with a `request` takes either that, parsed already, or its fields as keywords:

        recommender.recommend(user_id="ana", limit=5).items
    """

    def __init__(self, source: ModelCache | Snapshot) -> None:
        self._source: ModelCache | Snapshot | None = source
        self._users = UserLookup(source.store if isinstance(source, ModelCache) else None)
        self._reopening = threading.Lock()

    @classmethod
    def open(cls, home: Path | str, database: str | None = None) -> Self:
        """Answers from HOME's current version and live store, and follows both as they change."""
        return cls(ModelCache(Home(Path(home), database)))

    @classmethod
    def of(cls, version: Version) -> Self:
        """Answers from one version as it was trained. With no store, it sees no change and takes none."""
        return cls(Snapshot.of(version))

    def close(self) -> None:
        """Lets go of the store, and of the versions, which may then be pruned."""
        if isinstance(self._source, ModelCache):
            self._source.store.close()
        self._source = None

    def catch_up(self) -> replies.Stamp:
        """Takes in promotions and live changes, and says which version answers and whether it is stale."""
        return self._snapshot().stamp

    @property
    def has_lost_its_store(self) -> bool:
        """Whether HOME's store was removed or replaced. The next call opens the new one, or is refused."""
        return isinstance(source := self._source, ModelCache) and source.is_replaced()

    # Scores and lists

    def scores(self, request: ScoresRequest | None = None, /, **fields: Any) -> replies.Scores:
        request = ScoresRequest.of(request, fields)
        if request.photo is None:
            return self.scores_each([request])[0]
        snapshot = self._snapshot(request.version)
        model, profile = snapshot.model, self._users.profile(snapshot, request.user_id)
        photo = model.photo_projection(photo_vector(request.photo, snapshot.version)[None])
        figures = model.predict(Query.of_profiles([profile], photo), _rows(snapshot, [request])).take(0)
        items = scores_of(request.restaurant_ids, figures, model.threshold_given_photo)
        return replies.Scores(**snapshot.stamp, personalized=profile.is_known, items=items)

    def scores_each(self, requests: Sequence[ScoresRequest]) -> list[replies.Scores]:
        """In one pass, for requests that name the same version and have no photo."""
        snapshot = self._snapshot(requests[0].version)
        profiles = [self._users.profile(snapshot, request.user_id) for request in requests]
        figures = snapshot.model.predict(Query.of_profiles(profiles), _rows(snapshot, requests))
        return [
            replies.Scores(
                **snapshot.stamp,
                personalized=profile.is_known,
                items=scores_of(request.restaurant_ids, figures.take(person), snapshot.model.threshold),
            )
            for person, (request, profile) in enumerate(zip(requests, profiles, strict=True))
        ]

    def score_pairs(self, user_ids: Sequence[str], restaurant_ids: Sequence[str]) -> PairScores:
        """What `scores` gives for each user with the restaurant at the same position, as arrays."""
        user_ids, restaurant_ids = list(user_ids), list(restaurant_ids)
        check_arguments(list[Id], user_ids=user_ids, restaurant_ids=restaurant_ids)
        snapshot = self._snapshot()
        return scored_pairs(
            snapshot, lambda user_id: self._users.profile(snapshot, user_id), user_ids, restaurant_ids
        )

    def recommend(self, request: RecommendationsRequest | None = None, /, **fields: Any) -> replies.Items:
        request = RecommendationsRequest.of(request, fields)
        if not request.user_ids:
            return self.recommend_each([request])[0]
        snapshot = self._snapshot(request.version)
        members = dict.fromkeys(map(normalised_id, request.user_ids))
        profiles = [self._users.profile(snapshot, user_id) for user_id in members]
        query, allowed = Query.of_profiles(profiles), snapshot.allowed(request)
        chosen = varied(
            snapshot, rank_group(snapshot.model, query, request, allowed), query, request, allowed
        )
        return _list(snapshot, chosen, profiles, request.explain)

    def recommend_each(self, requests: Sequence[RecommendationsRequest]) -> list[replies.Items]:
        """In one pass, for requests that name the same version and are each for one person."""
        snapshot = self._snapshot(requests[0].version)
        profiles = [
            self._users.profile(snapshot, each.user_id)
            if each.history is None
            else newcomer_profile(snapshot, each.history)
            for each in requests
        ]
        asked = [
            (Query.of_profiles([one]), each, snapshot.allowed(each))
            for one, each in zip(profiles, requests, strict=True)
        ]
        ranked, lists = rank_each(snapshot.model, Query.of_profiles(profiles), asked), []
        for person, (query, request, allowed) in enumerate(asked):
            chosen = varied(snapshot, ranked.list_of(person, request.limit), query, request, allowed)
            lists.append(_list(snapshot, chosen, [profiles[person]], request.explain))
        return lists

    def recommend_all(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[tuple[str, replies.Items]]:
        """Each user's id with what `recommend` gives them. By default, all with a review."""
        for snapshot, ids, profiles, ranked in self.batches(limit, user_ids, **fields):
            for person, (user_id, profile) in enumerate(zip(ids, profiles, strict=True)):
                yield (
                    user_id,
                    _list(snapshot, ranked.list_of(person), [profile], fields.get("explain", False)),
                )

    def batches(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[Lists]:
        """The same lists as arrays, for `megusta recommend` to write."""
        request = RecommendationsRequest.of(None, {**fields, "limit": limit, "history": []})
        snapshot = self._snapshot(request.version)
        if user_ids is None:
            return in_batches(snapshot, self._users.everyone(snapshot), request)
        asked = user_ids if isinstance(user_ids, str) else list(user_ids)
        check_arguments(list[Id], user_ids=asked)
        return in_batches(snapshot, self._users.profiles(snapshot, iter(asked)), request)

    def similar(self, restaurant_id: str, request: ListRequest | None = None, **fields: Any) -> replies.Items:
        """The restaurants most like this one. `user_id` decides their scores and photos, not their order."""
        check_arguments(Id, restaurant_id=restaurant_id)
        request = ListRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        row = snapshot.find(restaurant_id)
        rows, similarities = snapshot.model.similar(row, request.limit, snapshot.allowed(request))
        return self._alike(snapshot, request.user_id, rows.tolist(), similarities.tolist())

    def search(self, photo: bytes, request: ListRequest | None = None, **fields: Any) -> replies.Items:
        """The restaurants with a photo most like this one, visited or not."""
        request = ListRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        matches = nearest_restaurants(
            snapshot, photo_vector(photo, snapshot.version), snapshot.allowed(request), request.limit
        )
        reply = self._alike(snapshot, request.user_id, [m.row for m in matches], [m.cosine for m in matches])
        photo_ids = [snapshot.live_photos.photo_id(match.picture) for match in matches]
        reply.items = _with(reply.items, "photo_id", photo_ids)
        return reply

    def embed(self, photo: bytes, version: str | None = None) -> replies.Embedding:
        snapshot = self._snapshot(version)
        return replies.Embedding(**snapshot.stamp, vector=photo_vector(photo, snapshot.version).tolist())

    # Restaurants and their photos

    def restaurant(self, restaurant_id: str, version: str | None = None) -> replies.RestaurantReply:
        check_arguments(Id, restaurant_id=restaurant_id)
        snapshot = self._snapshot(version)
        row = snapshot.find(restaurant_id)
        photo_id = next(iter(photos_by_appeal(snapshot, row, self._users.profile(snapshot, None))), None)
        facts = msgspec.structs.asdict(snapshot.restaurant(row))
        return replies.RestaurantReply(**snapshot.stamp, photo_id=photo_id, **facts)

    def put_restaurant(
        self, restaurant_id: str, request: RestaurantRequest | None = None, **fields: Any
    ) -> replies.RestaurantReply:
        check_arguments(Id, restaurant_id=restaurant_id)
        restaurant = RestaurantRequest.of(request, fields).restaurant(restaurant_id)
        with self._models().store.writing() as writer:
            writer.put_restaurant(restaurant)
        return replies.RestaurantReply(**self.catch_up(), **msgspec.structs.asdict(restaurant))

    def patch_restaurant(
        self, restaurant_id: str, request: RestaurantPatch | None = None, **fields: Any
    ) -> replies.RestaurantReply:
        """Changes only the fields given, and clears those that are None."""
        check_arguments(Id, restaurant_id=restaurant_id)
        restaurant_id, model_cache = normalised_id(restaurant_id), self._models()
        changes = RestaurantPatch.of(request, fields).changes(restaurant_id)
        model_cache.writable().find(restaurant_id)
        if changes:
            with model_cache.store.writing() as writer:
                writer.patch_restaurant(restaurant_id, changes)
        return self.restaurant(restaurant_id)

    def delete_restaurant(self, restaurant_id: str) -> replies.Deleted:
        """With its photos. Its reviews belong to their authors, and stay."""
        check_arguments(Id, restaurant_id=restaurant_id)
        self._models().writable().find(restaurant_id)
        return self._apply_tombstone(restaurant_id=restaurant_id)

    def photos(
        self, restaurant_id: str, user_id: str | None = None, version: str | None = None
    ) -> replies.Photos:
        check_arguments(Id, restaurant_id=restaurant_id)
        check_arguments(Id | None, user_id=user_id)
        snapshot = self._snapshot(version)
        profile = self._users.profile(snapshot, user_id)
        photo_ids = photos_by_appeal(snapshot, snapshot.find(restaurant_id), profile)
        items = [replies.Photo(normalised_id(restaurant_id), photo_id) for photo_id in photo_ids]
        return replies.Photos(**snapshot.stamp, personalized=profile.is_known, items=items)

    def thumbnail(self, restaurant_id: str, photo_id: str, version: str | None = None) -> bytes:
        """A JPEG."""
        check_arguments(Id, restaurant_id=restaurant_id, photo_id=photo_id)
        digest = self._snapshot(version).digest(restaurant_id, photo_id)
        try:
            return self._models().home.photos.thumbnail(digest).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"Photo {photo_id!r} has no thumbnail. The next training makes one.") from None

    def add_photo(self, restaurant_id: str, photo: bytes) -> replies.PhotoAdded:
        check_arguments(Id, restaurant_id=restaurant_id)
        check_arguments(Photo, photo=photo)
        restaurant_id, model_cache = normalised_id(restaurant_id), self._models()
        model_cache.writable().find(restaurant_id)
        sent = SentPhoto("photo", photo, restaurant_id)
        (received,) = receive_photos([sent], *model_cache.loaded_versions())
        writes.store_all(model_cache.home, model_cache.store, [], [received])
        photo_id = received.photo.photo_id
        return replies.PhotoAdded(**self.catch_up(), restaurant_id=restaurant_id, photo_id=photo_id)

    def delete_photo(self, restaurant_id: str, photo_id: str) -> replies.Deleted:
        check_arguments(Id, restaurant_id=restaurant_id, photo_id=photo_id)
        self._models().writable().digest(restaurant_id, photo_id)
        return self._apply_tombstone(restaurant_id=restaurant_id, photo_id=photo_id)

    # Users and their reviews

    def feedback(self, request: FeedbackRequest | None = None, /, **fields: Any) -> replies.Accepted:
        """A review of a restaurant that is not known is kept, and counts once the restaurant is."""
        events, model_cache = FeedbackRequest.of(request, fields).events, self._models()
        snapshot = model_cache.writable()
        check_ratings(events, snapshot.version.scale, "events")
        writes.store_feedback(model_cache.home, model_cache.store, events, *model_cache.loaded_versions())
        named = dict.fromkeys(normalised_id(event.restaurant_id) for event in events)
        unknown = [restaurant_id for restaurant_id in named if snapshot.listed_row(restaurant_id) < 0]
        return replies.Accepted(**self.catch_up(), accepted=len(events), unknown_restaurants=unknown)

    def user(self, user_id: str, version: str | None = None) -> replies.User:
        check_arguments(Id, user_id=user_id)
        snapshot = self._snapshot(version)
        store = self._models().store
        stored = live_changes(store, snapshot, user_id, since=0).reviews
        reviews = held_reviews(snapshot, self._users.profile(snapshot, user_id), stored)
        photos = [replies.Photo(*ids) for ids in snapshot.live_photos.by_user(store.user_key(user_id))]
        if not reviews and not photos:
            raise NotFound("Nothing is held on this user.")
        return replies.User(**snapshot.stamp, user_id=normalised_id(user_id), reviews=reviews, photos=photos)

    def some_users(self) -> replies.Users:
        """A few who have reviews, to try the recommender with."""
        snapshot = self._snapshot()
        user_ids = [user_id for user_id, _ in islice(self._users.everyone(snapshot), 20)]
        return replies.Users(**snapshot.stamp, user_ids=user_ids)

    def delete_review(self, user_id: str, restaurant_id: str) -> replies.Deleted:
        """With its photos."""
        check_arguments(Id, restaurant_id=restaurant_id)
        self._models().writable()
        if all(review.restaurant_id != normalised_id(restaurant_id) for review in self.user(user_id).reviews):
            raise NotFound(f"This user has no review of {restaurant_id!r}.")
        return self._apply_tombstone(user_id, restaurant_id)

    def erase_user(self, user_id: str) -> replies.Deleted:
        """It succeeds for an unknown user too, who may be in DATA that is yet to be trained on."""
        check_arguments(Id, user_id=user_id)
        return self._apply_tombstone(user_id)

    # Versions

    def overview(self, version: str | None = None) -> replies.Overview:
        snapshot = self._snapshot(version)
        served = snapshot.version
        return replies.Overview(
            **snapshot.stamp,
            lowest_rating=served.scale.low,
            highest_rating=served.scale.high,
            like_from=served.scale.like_from,
            searches_photos=served.encoder is not None,
            cities=served.manifest.cities,
            categories=served.manifest.categories,
        )

    def versions(self) -> replies.Versions:
        return replies.Versions(**self.catch_up(), items=self._models().home.summaries())

    def report(self, version: str) -> bytes:
        """The HTML page that training wrote on it."""
        try:
            return (self._models().home.folder(version) / REPORT).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"Version {version} has no report.") from None

    def _models(self) -> ModelCache:
        """Returns the model cache, opened anew if HOME's store was replaced."""
        if not isinstance(model_cache := self._source, ModelCache):
            raise Conflict("This recommender is closed, or has no HOME.")
        if not model_cache.is_replaced():
            return model_cache
        with self._reopening:
            if self._source is model_cache:
                reopened = model_cache.reopened()
                self._users, self._source = UserLookup(reopened.store), reopened
        return self._models()

    def _snapshot(self, version: str | None = None) -> Snapshot:
        if isinstance(self._source, Snapshot) and version in (None, self._source.version.name):
            return self._source
        return self._models().snapshot(version)

    def _alike(
        self, snapshot: Snapshot, user_id: str | None, rows: list[int], similarities: list[float]
    ) -> replies.Items:
        profile = self._users.profile(snapshot, user_id)
        figures = snapshot.model.predict(Query.of_profiles([profile]), padded([rows])).take(0)
        items = _with(items_of(snapshot, figures, [profile]), "similarity", similarities)
        return replies.Items(**snapshot.stamp, personalized=profile.is_known, items=items)

    def _apply_tombstone(
        self, user_id: str | None = None, restaurant_id: str = "", photo_id: str = ""
    ) -> replies.Deleted:
        model_cache = self._models()
        key = "" if user_id is None else model_cache.store.user_key(user_id)
        writes.apply_tombstone(
            model_cache.home,
            model_cache.store,
            Tombstone(key, normalised_id(restaurant_id), normalised_id(photo_id)),
        )
        return replies.Deleted(**self.catch_up())


def _list(snapshot: Snapshot, chosen: Ranked, profiles: list[UserProfile], explain: bool) -> replies.Items:
    items = items_of(snapshot, chosen, profiles)
    if explain and items:
        reasons, effects = zip(*explained(snapshot, profiles, chosen.rows), strict=True)
        items = _with(_with(items, "reasons", reasons), "effects", effects)
    personalized = any(profile.is_known for profile in profiles)
    return replies.Items(**snapshot.stamp, personalized=personalized, items=items)


def _with(items: list[replies.Item], field: str, values: Sequence[object]) -> list[replies.Item]:
    return [
        msgspec.structs.replace(item, **{field: value}) for item, value in zip(items, values, strict=True)
    ]


def _rows(snapshot: Snapshot, requests: Sequence[ScoresRequest]) -> NDArray[np.int32]:
    return padded([list(map(snapshot.listed_row, request.restaurant_ids)) for request in requests])
