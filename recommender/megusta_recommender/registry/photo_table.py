"""Holds the photos that a version was trained with, grouped by restaurant."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Mask, starts_of
from megusta_recommender.core.texts import Ids, Texts
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.store.records import Tombstone, covering_tombstones


def mean_features(photo_features: Floats) -> Floats:
    """Returns the mean of a restaurant's photo features, without the zeros of any that were not embedded."""
    embedded = photo_features[photo_features.any(axis=1)]
    return np.asarray(embedded.sum(axis=0) / max(len(embedded), 1), np.float32)


@dataclass(frozen=True)
class PhotoColumns(Arrays):
    starts: NDArray[np.int64]  # restaurant `i` has rows `starts[i]` to `starts[i + 1]`
    restaurant: NDArray[np.int32]
    digest: NDArray[np.bytes_]
    owner: NDArray[np.bytes_]  # the key of the user whose review it came with, or empty
    photo_features: Floats
    is_document: Mask  # a menu, a receipt or the like


@dataclass(frozen=True)
class PhotoTable:
    ids: Texts
    columns: PhotoColumns

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        digests: Sequence[str],
        owners: Sequence[str],
        photo_features: Floats,
        is_document: Mask,
    ) -> Self:
        """Builds the table of a dataset, whose photos must be in the order of their restaurants."""
        photos = dataset.photos
        starts = starts_of(np.bincount(photos.restaurant, minlength=len(dataset.restaurants)))
        keys = np.array(digests, "S64"), np.array(owners, "S32")
        columns = PhotoColumns(starts, photos.restaurant, *keys, photo_features, is_document)
        return cls(Texts.of([photo_id.encode() for photo_id in photos.ids]), columns)

    def take(self, kept: Mask) -> Self:
        old = self.columns
        starts = starts_of(np.bincount(old.restaurant[kept], minlength=len(old.starts) - 1))
        columns = old.restaurant[kept], old.digest[kept], old.owner[kept], old.photo_features[kept]
        return type(self)(self.ids.take(kept), PhotoColumns(starts, *columns, old.is_document[kept]))

    def save(self, folder: Path) -> None:
        self.ids.save(folder / "ids")
        self.columns.save(folder / "columns")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Texts.load(folder / "ids"), PhotoColumns.load(folder / "columns"))

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, restaurant: int) -> range:
        """Returns a restaurant's rows, which are none for one that the version does not have."""
        starts = self.columns.starts
        if not 0 <= restaurant < len(starts) - 1:
            return range(0)
        return range(starts.item(restaurant), starts.item(restaurant + 1))

    def deleted_by(self, tombstones: set[Tombstone], restaurant_ids: Ids) -> Mask:
        """Marks the photos that any of the tombstones deletes."""
        erased = [tombstone.user_key for tombstone in tombstones if tombstone.is_erasure]
        deleted = np.isin(self.columns.owner, np.array(erased, "S32"))
        for restaurant_id in {tombstone.restaurant_id for tombstone in tombstones}:
            for row in self.rows_of(restaurant_ids.row(restaurant_id)):
                owner = self.columns.owner[row].decode()
                if tombstones & covering_tombstones(owner, restaurant_id, self.ids[row]):
                    deleted[row] = True
        return deleted
