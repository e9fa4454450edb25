"""The catalogue at one moment: a version, with the restaurants and photos that have changed since."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.errors import NotFound
from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.model.model import Model
from megusta_recommender.requests import ListRequest
from megusta_recommender.serving.uploads import Upload, UploadIndex
from megusta_recommender.store.records import CatalogueChanges, composed, tombstones_over
from megusta_recommender.tables.facets import Facets, filters_on_facets
from megusta_recommender.version import Version

_decode_restaurant = msgspec.json.Decoder(Restaurant).decode

Picture = int | Upload  # a row of the version's gallery, or a photo that came later


class Album(NamedTuple):
    pictures: Sequence[Picture]
    looks: Floats


@dataclass(frozen=True)
class Snapshot:
    """Never altered, so a request that holds one sees one state throughout."""

    version: Version
    change: int  # the last that it takes in
    earlier_model: Model
    hidden_photos: Mask  # by gallery row
    stale: frozenset[int] = frozenset()  # the places that differ from what `earlier_model` knows
    new_rows: dict[str, int] = field(default_factory=dict)  # of places that the version does not have
    put: dict[int, Restaurant] = field(default_factory=dict)
    deleted: frozenset[int] = frozenset()
    uploads: dict[str, list[Upload]] = field(default_factory=dict)  # by restaurant id
    thinned: frozenset[int] = frozenset()  # the places with hidden photos

    @classmethod
    def of(cls, version: Version) -> "Snapshot":
        return cls(version, version.change, version.model, np.zeros(len(version.gallery), bool))

    def after(self, changes: CatalogueChanges, uploaded: Sequence[Upload]) -> "Snapshot":
        """Tombstones go first, as whatever the store still holds came after them."""
        version, tombstones = self.version, changes.tombstones
        hidden, thinned, uploads = self.hidden_photos, set[int](), dict(self.uploads)
        if tombstones:
            voided = version.gallery.voided(tombstones, version.place_ids)
            hidden, thinned = hidden | voided, set(version.gallery.columns.place[voided].tolist())
            for restaurant_id, old in self.uploads.items():
                kept = [
                    u for u in old if not tombstones & tombstones_over(u.user_key, restaurant_id, u.photo_id)
                ]
                if len(kept) < len(old):
                    uploads[restaurant_id] = kept
        for upload in uploaded:
            uploads[upload.restaurant_id] = [*uploads.get(upload.restaurant_id, []), upload]

        new_rows, put = dict(self.new_rows), {}
        for restaurant in changes.restaurants:
            if (row := self.row(restaurant.restaurant_id)) < 0:
                row = new_rows[restaurant.restaurant_id] = len(version.place_ids) + len(new_rows)
            put[row] = restaurant
        deleted = {
            self.row(tombstone.restaurant_id) for tombstone in tombstones if tombstone.is_of_restaurant
        }
        rephotographed = {
            self.row(id_) for id_, photos in uploads.items() if photos is not self.uploads.get(id_)
        }

        # The model is brought up to date when an answer needs it, and so once for a run of writes.
        built = self.__dict__.get("model")
        return replace(
            self,
            change=changes.change,
            earlier_model=built or self.earlier_model,
            stale=(frozenset() if built else self.stale).union(put, thinned, rephotographed) - {-1},
            hidden_photos=hidden,
            new_rows=new_rows,
            put=self.put | put,
            deleted=(self.deleted | deleted).difference(put, [-1]),
            uploads=uploads,
            thinned=self.thinned | thinned,
        )

    def __len__(self) -> int:
        return len(self.version.place_ids) + len(self.new_rows)

    @cached_property
    def model(self) -> Model:
        if not self.stale:
            return self.earlier_model
        rows = sorted(self.stale)
        # A photo that could not be embedded has a look of zeros.
        looks = [looks[looks.any(axis=1)] for _, looks in map(self.album, rows)]
        means = np.array([photos.sum(axis=0) / max(len(photos), 1) for photos in looks], np.float32)
        places = [self.restaurant(row) for row in rows]
        return self.earlier_model.with_places(np.array(rows, np.int32), places, means)

    def row(self, restaurant_id: str) -> int:
        """-1 for an unknown restaurant. A deleted one keeps its row, as histories still tell of it."""
        row = self.version.place_ids.row(restaurant_id)
        return row if row >= 0 else self.new_rows.get(composed(restaurant_id), -1)

    def listed_row(self, restaurant_id: str) -> int:
        """-1 for a deleted restaurant too."""
        row = self.row(restaurant_id)
        return -1 if row in self.deleted else row

    def find(self, restaurant_id: str) -> int:
        if (row := self.listed_row(restaurant_id)) < 0:
            raise NotFound(f"There is no restaurant {restaurant_id!r}.")
        return row

    def restaurant(self, row: int) -> Restaurant:
        return self.put.get(row) or _decode_restaurant(self.version.places.raw(row))

    def allowed(self, request: ListRequest) -> Mask | None:
        """The places that may be in the list, or None for all. The caller must not write to it."""
        if request.among is None and not request.exclude and not filters_on_facets(request):
            return self._listed if self.deleted else None
        allowed = self._listed.copy()
        if request.among is not None:
            among = np.zeros_like(allowed)
            among[self._known_rows(request.among)] = True
            allowed &= among
        allowed[self._known_rows(request.exclude or [])] = False
        if filters_on_facets(request):
            matches = np.append(self.version.facets.matching(request), np.zeros(len(self.new_rows), bool))
            if self.put:
                matches[list(self.put)] = self._facets_of_put.matching(request)
            allowed &= matches
        return allowed

    @cached_property
    def has_photos(self) -> bool:
        return bool(len(self.version.gallery) or self.uploads)

    def album(self, row: int) -> Album:
        gallery = self.version.gallery
        rows = gallery.rows_of(row)
        uploads = self.uploads.get(self.restaurant(row).restaurant_id, []) if self.uploads else []
        if not uploads and row not in self.thinned:
            return Album(rows, gallery.columns.look[rows.start : rows.stop])
        shown = [photo for photo in rows if not self.hidden_photos[photo]]
        return Album([*shown, *uploads], np.vstack([gallery.columns.look[shown], *(u.look for u in uploads)]))

    def photo_id(self, picture: Picture) -> str:
        return self.version.gallery.ids[picture] if isinstance(picture, int) else picture.photo_id

    def digest(self, restaurant_id: str, photo_id: str) -> str:
        for picture in self.album(self.find(restaurant_id)).pictures:
            if self.photo_id(picture) == photo_id:
                digests = self.version.gallery.columns.digest
                return str(digests[picture].decode()) if isinstance(picture, int) else picture.digest
        raise NotFound(f"Restaurant {restaurant_id!r} has no photo {photo_id!r}")

    def photos_by(self, key: str) -> list[tuple[str, str]]:
        """The restaurant id and photo id of each of a user's photos."""
        gallery, place_ids = self.version.gallery, self.version.place_ids
        rows = np.flatnonzero((gallery.columns.owner == key.encode()) & ~self.hidden_photos).tolist()
        uploads = [upload for place in self.uploads.values() for upload in place if upload.user_key == key]
        trained = [(place_ids[gallery.columns.place.item(row)], gallery.ids[row]) for row in rows]
        return trained + [(upload.restaurant_id, upload.photo_id) for upload in uploads]

    @cached_property
    def upload_index(self) -> UploadIndex:
        uploads = [upload for place in self.uploads.values() for upload in place]
        return UploadIndex.of(uploads, [self.row(upload.restaurant_id) for upload in uploads])

    @cached_property
    def _listed(self) -> Mask:
        listed = np.ones(len(self), bool)
        listed[list(self.deleted)] = False
        return listed

    @cached_property
    def _facets_of_put(self) -> Facets:
        return Facets.of(list(self.put.values()))

    def _known_rows(self, restaurant_ids: list[str]) -> list[int]:
        return [row for row in map(self.row, restaurant_ids) if row >= 0]
