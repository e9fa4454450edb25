"""Each restaurant's photos at one moment: a version's, less those deleted since, and the uploads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.live.uploads import Upload, UploadIndex
from megusta_recommender.registry.version import Version
from megusta_recommender.store.records import Tombstone, tombstones_over

Picture = int | Upload  # a row of the version's photo table, or a photo that came later


class RestaurantPhotos(NamedTuple):
    pictures: Sequence[Picture]
    photo_features: Floats


@dataclass(frozen=True)
class LivePhotos:
    version: Version
    hidden: Mask  # by photo table row
    uploads: dict[str, list[Upload]] = field(default_factory=dict)  # by restaurant id, known or not
    changed: dict[int, RestaurantPhotos] = field(default_factory=dict)  # by restaurant row
    index: UploadIndex = field(default_factory=UploadIndex)

    def after(
        self,
        tombstones: set[Tombstone],
        uploaded: Sequence[Upload],
        opened: Collection[str],
        row_of: Callable[[str], int],
    ) -> tuple[Self, set[int]]:
        """Also returns the restaurants whose albums differ.

        `opened` are restaurants that had no row before.
        """
        photo_table, restaurant_ids = self.version.photo_table, self.version.restaurant_ids
        hidden, touched, gone = self.hidden, set(opened), self._voided_uploads(tombstones)
        if tombstones:
            voided = photo_table.voided(tombstones, restaurant_ids)
            hidden = hidden | voided
            touched.update(
                restaurant_ids[row] for row in set(photo_table.columns.restaurant[voided].tolist())
            )
        added = defaultdict(list)
        for upload in uploaded:
            added[upload.restaurant_id].append(upload)
        touched.update(added, (upload.restaurant_id for upload in gone))

        uploads, live_photos = dict(self.uploads), {}
        come = {upload: row_of(upload.restaurant_id) for upload in uploaded}
        for restaurant_id in sorted(touched):
            own = [upload for upload in uploads.pop(restaurant_id, ()) if upload not in gone]
            if own := own + added[restaurant_id]:
                uploads[restaurant_id] = own
            if (row := row_of(restaurant_id)) >= 0:
                shown = [photo for photo in photo_table.rows_of(row) if not hidden[photo]]
                photo_features = np.vstack(
                    [photo_table.columns.photo_features[shown], *(upload.photo_features for upload in own)]
                )
                live_photos[row] = RestaurantPhotos([*shown, *own], photo_features)
                if restaurant_id in opened:
                    come |= dict.fromkeys(own, row)
        index = self.index.after(gone, come)
        return type(self)(self.version, hidden, uploads, self.changed | live_photos, index), set(live_photos)

    @property
    def are_empty(self) -> bool:
        return not len(self.hidden) and not self.uploads

    def of(self, row: int) -> RestaurantPhotos:
        if album := self.changed.get(row):
            return album
        rows = self.version.photo_table.rows_of(row)
        return RestaurantPhotos(rows, self.version.photo_table.columns.photo_features[rows.start : rows.stop])

    def photo_id(self, picture: Picture) -> str:
        return self.version.photo_table.ids[picture] if isinstance(picture, int) else picture.photo_id

    def digest(self, row: int, photo_id: str) -> str | None:
        for picture in self.of(row).pictures:
            if self.photo_id(picture) == photo_id:
                digests = self.version.photo_table.columns.digest
                return str(digests[picture].decode()) if isinstance(picture, int) else picture.digest
        return None

    def by_user(self, key: str) -> list[tuple[str, str]]:
        """The restaurant id and photo id of each of their photos."""
        photo_table, restaurant_ids = self.version.photo_table, self.version.restaurant_ids
        rows = np.flatnonzero((photo_table.columns.owner == key.encode()) & ~self.hidden).tolist()
        trained = [
            (restaurant_ids[photo_table.columns.restaurant.item(row)], photo_table.ids[row]) for row in rows
        ]
        return trained + sorted((upload.restaurant_id, upload.photo_id) for upload in self._uploads_by({key}))

    def _uploads_by(self, keys: set[str]) -> list[Upload]:
        return [upload for own in self.uploads.values() for upload in own if upload.user_key in keys]

    def _voided_uploads(self, tombstones: set[Tombstone]) -> set[Upload]:
        erased = {tombstone.user_key for tombstone in tombstones if tombstone.is_erasure}
        return {
            upload
            for restaurant_id in {tombstone.restaurant_id for tombstone in tombstones}
            for upload in self.uploads.get(restaurant_id, ())
            if tombstones & tombstones_over(upload.user_key, restaurant_id, upload.photo_id)
        }.union(self._uploads_by(erased) if erased else ())
