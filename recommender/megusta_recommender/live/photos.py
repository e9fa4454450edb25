"""Tracks each restaurant's photos: a version's, less those deleted since, and the uploads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.live.uploads import Upload, UploadIndex
from megusta_recommender.registry.version import Version
from megusta_recommender.store.records import Tombstone, covering_tombstones

PhotoRef = int | Upload  # a row of the version's photo table, or a photo that came later


class RestaurantPhotos(NamedTuple):
    """Holds one restaurant's photos, with a row of features for each."""

    photos: Sequence[PhotoRef]
    photo_features: Floats
    is_document: Mask


@dataclass(frozen=True)
class LivePhotos:
    """Holds every restaurant's photos at one moment, as a part of a snapshot."""

    version: Version
    hidden: Mask  # by photo table row
    uploads: dict[str, list[Upload]] = field(default_factory=dict)  # by restaurant id, known or not
    changed: dict[int, RestaurantPhotos] = field(default_factory=dict)  # by restaurant row
    index: UploadIndex = field(default_factory=UploadIndex)

    def with_changes(
        self,
        tombstones: set[Tombstone],
        uploaded: Sequence[Upload],
        new_restaurants: Collection[str],
        row_of: Callable[[str], int],
    ) -> tuple[Self, set[int]]:
        """Returns the photos after these changes, and the rows of the restaurants whose photos differ.

        `new_restaurants` are the ids that had no row before.
        """
        photo_table, restaurant_ids = self.version.photo_table, self.version.restaurant_ids
        hidden, touched, removed = self.hidden, set(new_restaurants), self._covered_uploads(tombstones)
        if tombstones:
            covered = photo_table.deleted_by(tombstones, restaurant_ids)
            hidden = hidden | covered
            touched.update(
                restaurant_ids[row] for row in set(photo_table.columns.restaurant[covered].tolist())
            )
        added = defaultdict(list)
        for upload in uploaded:
            added[upload.restaurant_id].append(upload)
        touched.update(added, (upload.restaurant_id for upload in removed))

        uploads, changed = dict(self.uploads), {}
        indexed = {upload: row_of(upload.restaurant_id) for upload in uploaded}
        for restaurant_id in sorted(touched):
            own = [upload for upload in uploads.pop(restaurant_id, ()) if upload not in removed]
            if own := own + added[restaurant_id]:
                uploads[restaurant_id] = own
            if (row := row_of(restaurant_id)) >= 0:
                visible = [photo for photo in photo_table.rows_of(row) if not hidden[photo]]
                photo_features = np.vstack(
                    [photo_table.columns.photo_features[visible], *(upload.photo_features for upload in own)]
                )
                is_document = [*photo_table.columns.is_document[visible], *(each.is_document for each in own)]
                changed[row] = RestaurantPhotos([*visible, *own], photo_features, np.array(is_document, bool))
                if restaurant_id in new_restaurants:
                    indexed |= dict.fromkeys(own, row)
        index = self.index.with_changes(removed, indexed)
        return type(self)(self.version, hidden, uploads, self.changed | changed, index), set(changed)

    @property
    def are_empty(self) -> bool:
        return not len(self.hidden) and not self.uploads

    def for_restaurant(self, row: int) -> RestaurantPhotos:
        if photos := self.changed.get(row):
            return photos
        rows = self.version.photo_table.rows_of(row)
        columns, span = self.version.photo_table.columns, slice(rows.start, rows.stop)
        return RestaurantPhotos(rows, columns.photo_features[span], columns.is_document[span])

    def photo_id(self, photo: PhotoRef) -> str:
        return self.version.photo_table.ids[photo] if isinstance(photo, int) else photo.photo_id

    def digest(self, row: int, photo_id: str) -> str | None:
        for photo in self.for_restaurant(row).photos:
            if self.photo_id(photo) == photo_id:
                digests = self.version.photo_table.columns.digest
                return str(digests[photo].decode()) if isinstance(photo, int) else photo.digest
        return None

    def by_user(self, key: str) -> list[tuple[str, str]]:
        """Returns the restaurant id and the photo id of each of a user's photos."""
        photo_table, restaurant_ids = self.version.photo_table, self.version.restaurant_ids
        rows = np.flatnonzero((photo_table.columns.owner == key.encode()) & ~self.hidden).tolist()
        trained = [
            (restaurant_ids[photo_table.columns.restaurant.item(row)], photo_table.ids[row]) for row in rows
        ]
        return trained + sorted((upload.restaurant_id, upload.photo_id) for upload in self._uploads_by({key}))

    def _uploads_by(self, keys: set[str]) -> list[Upload]:
        return [upload for own in self.uploads.values() for upload in own if upload.user_key in keys]

    def _covered_uploads(self, tombstones: set[Tombstone]) -> set[Upload]:
        erased = {tombstone.user_key for tombstone in tombstones if tombstone.is_erasure}
        return {
            upload
            for restaurant_id in {tombstone.restaurant_id for tombstone in tombstones}
            for upload in self.uploads.get(restaurant_id, ())
            if tombstones & covering_tombstones(upload.user_key, restaurant_id, upload.photo_id)
        }.union(self._uploads_by(erased) if erased else ())
