"""Each restaurant's photos at one moment: a version's, less those deleted since, and the uploads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.serving.uploads import Upload, UploadIndex
from megusta_recommender.store.records import Tombstone, tombstones_over
from megusta_recommender.version import Version

Picture = int | Upload  # a row of the version's gallery, or a photo that came later


class Album(NamedTuple):
    pictures: Sequence[Picture]
    looks: Floats


@dataclass(frozen=True)
class Albums:
    version: Version
    hidden: Mask  # by gallery row
    uploads: dict[str, list[Upload]] = field(default_factory=dict)  # by restaurant id, known or not
    changed: dict[int, Album] = field(default_factory=dict)  # by place row
    index: UploadIndex = field(default_factory=UploadIndex)

    def after(
        self,
        tombstones: set[Tombstone],
        uploaded: Sequence[Upload],
        opened: Collection[str],
        row_of: Callable[[str], int],
    ) -> tuple[Self, set[int]]:
        """Also returns the places whose albums differ. `opened` are restaurants that had no row before."""
        gallery, place_ids = self.version.gallery, self.version.place_ids
        hidden, touched, gone = self.hidden, set(opened), self._voided_uploads(tombstones)
        if tombstones:
            voided = gallery.voided(tombstones, place_ids)
            hidden = hidden | voided
            touched.update(place_ids[row] for row in set(gallery.columns.place[voided].tolist()))
        added = defaultdict(list)
        for upload in uploaded:
            added[upload.restaurant_id].append(upload)
        touched.update(added, (upload.restaurant_id for upload in gone))

        uploads, albums = dict(self.uploads), {}
        come = {upload: row_of(upload.restaurant_id) for upload in uploaded}
        for restaurant_id in sorted(touched):
            own = [upload for upload in uploads.pop(restaurant_id, ()) if upload not in gone]
            if own := own + added[restaurant_id]:
                uploads[restaurant_id] = own
            if (row := row_of(restaurant_id)) >= 0:
                shown = [photo for photo in gallery.rows_of(row) if not hidden[photo]]
                looks = np.vstack([gallery.columns.look[shown], *(upload.look for upload in own)])
                albums[row] = Album([*shown, *own], looks)
                if restaurant_id in opened:
                    come |= dict.fromkeys(own, row)
        index = self.index.after(gone, come)
        return type(self)(self.version, hidden, uploads, self.changed | albums, index), set(albums)

    @property
    def are_empty(self) -> bool:
        return not len(self.hidden) and not self.uploads

    def of(self, row: int) -> Album:
        if album := self.changed.get(row):
            return album
        rows = self.version.gallery.rows_of(row)
        return Album(rows, self.version.gallery.columns.look[rows.start : rows.stop])

    def photo_id(self, picture: Picture) -> str:
        return self.version.gallery.ids[picture] if isinstance(picture, int) else picture.photo_id

    def digest(self, row: int, photo_id: str) -> str | None:
        for picture in self.of(row).pictures:
            if self.photo_id(picture) == photo_id:
                digests = self.version.gallery.columns.digest
                return str(digests[picture].decode()) if isinstance(picture, int) else picture.digest
        return None

    def by_user(self, key: str) -> list[tuple[str, str]]:
        """The restaurant id and photo id of each of their photos."""
        gallery, place_ids = self.version.gallery, self.version.place_ids
        rows = np.flatnonzero((gallery.columns.owner == key.encode()) & ~self.hidden).tolist()
        trained = [(place_ids[gallery.columns.place.item(row)], gallery.ids[row]) for row in rows]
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
