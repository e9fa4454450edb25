"""Holds `Recommender`'s methods for restaurants and their photos."""

from pathlib import Path
from typing import Any

import msgspec

from megusta_common.errors import NotFound
from megusta_recommender.api.audience import audience_of
from megusta_recommender.api.base import RecommenderBase
from megusta_recommender.api.items import photos_by_appeal
from megusta_recommender.data.dataset import today
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live import writes
from megusta_recommender.live.receiving import SentPhoto, receive_photos
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.changes import (
    RestaurantPatch,
    RestaurantRequest,
)
from megusta_recommender.schemas.requests import (
    AudienceRequest,
    Id,
    Photo,
    check_arguments,
)


class RestaurantMethods(RecommenderBase):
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
        is_new = self._model_cache().writable().listed_row(restaurant_id) < 0
        with self._model_cache().store.writing() as writer:
            writer.put_restaurant(restaurant)
            if is_new:
                writer.mark_opened(restaurant.restaurant_id, today())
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

    def embedding(self, restaurant_id: str, version: str | None = None) -> replies.RestaurantEmbedding:
        """Returns a restaurant's vector, which is near those of restaurants with like diners."""
        check_arguments(Id, restaurant_id=restaurant_id)
        snapshot = self._snapshot(version)
        region, vector = snapshot.model.similarity.embedding(snapshot.find(restaurant_id)) or (None, None)
        return replies.RestaurantEmbedding(
            **snapshot.stamp, restaurant_id=normalised_id(restaurant_id), region=region, vector=vector
        )

    def export_embeddings(self, file: Path | str, version: str | None = None) -> int:
        """Writes every restaurant's vector to a Parquet file, and returns how many there are."""
        from megusta_recommender.api.embedding_export import write_embeddings

        return write_embeddings(self._snapshot(version), Path(file))

    def audience(
        self, restaurant_id: str, request: AudienceRequest | None = None, **fields: Any
    ) -> replies.Audience:
        """Lists a restaurant's likely new customers."""
        check_arguments(Id, restaurant_id=restaurant_id)
        request = AudienceRequest.of(request, fields)
        snapshot = self._snapshot(request.version)
        users = audience_of(snapshot, self._users, snapshot.find(restaurant_id), request.limit)
        return replies.Audience(**snapshot.stamp, users=users)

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
        if (thumbnail := self._model_cache().home.photos.thumbnail(digest)) is None:
            raise NotFound(f"Photo {photo_id!r} has no thumbnail. The next training makes one.")
        return thumbnail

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
