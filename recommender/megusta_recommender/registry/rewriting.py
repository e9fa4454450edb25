"""Takes users out of a trained version: their ids, histories, events, embeddings, photos and texts.

What the model learned from them in sum stays, so everyone else's answers are the same as before.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from megusta_recommender.core.arrays import Arrays, Mask, starts_of
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.query import StoredHistories
from megusta_recommender.ranking.ranker import Ranker
from megusta_recommender.registry.photo_table import mean_features
from megusta_recommender.registry.version import CATALOGUE, PHOTO_INDEX, TEXT_INDEX, Version
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.user_keys import UserKeys


class DeletedParts(NamedTuple):
    """Marks what users' tombstones cover in a version. It holds no `Version`, which would count as loaded."""

    users: Mask
    photos: Mask
    passages: Mask  # of the text index

    @classmethod
    def of(cls, version: Version, tombstones: set[Tombstone], user_key: UserKeys) -> Self:
        erasures = {tombstone for tombstone in tombstones if tombstone.is_erasure}
        keys = {erasure.user_key for erasure in erasures}
        users = np.array([user_key(user_id) in keys for user_id in version.user_ids], bool)
        photos = version.photo_table.deleted_by(erasures, version.restaurant_ids)
        index = version.text_index
        passages = index.deleted_by(tombstones, version.restaurant_ids) if index else users[:0]
        return cls(users, photos, passages)

    @property
    def needs_rewrite(self) -> bool:
        return bool(self.users.any() or self.passages.any())

    def remove(self, version: Version, draft: Path) -> None:
        """Takes these parts out of `draft`, a copy of the version."""
        write_without(version, draft, self.users, self.photos)
        if version.text_index and self.passages.any():
            shutil.rmtree(draft / TEXT_INDEX)
            version.text_index.without(self.passages).save(draft / TEXT_INDEX)


def write_without(
    version: Version, draft: Path, users: Mask, photos: Mask, reviews: Mask | None = None
) -> None:
    """Changes `draft`, a copy of the version. The users' own reviews go, whatever `reviews` marks."""
    old = version.reviews
    authors = np.arange(len(users)).repeat(np.diff(old.offsets))
    kept = ~users[authors] if reviews is None else ~users[authors] & ~reviews
    offsets = starts_of(np.bincount(authors[kept], minlength=len(users))[~users])
    histories = StoredHistories(offsets, old.restaurant[kept], old.rating[kept], old.day[kept])
    replace_arrays(histories, draft / "reviews")
    if log := version.events:
        lengths = np.diff(log.offsets)
        entries = np.flatnonzero(np.repeat(~users, lengths))
        replace_arrays(log.with_entries(starts_of(lengths[~users]), entries), draft / "events")
    replace_arrays(version.user_ids.take(~users), draft / "user_ids")
    for folder in [table.parent for table in draft.glob("model/*/users.npy")]:
        if len((ranker := Ranker.load(folder)).users):
            replace_arrays(replace(ranker, users=ranker.users[np.append(~users, True)]), folder)
    if photos.any():
        _write_without_photos(version, draft, photos)


def replace_arrays(arrays: Arrays, folder: Path) -> None:
    """Saves into new files, and leaves the old ones as they are for the version that links to them."""
    shutil.rmtree(folder)
    arrays.save(folder)


def _write_without_photos(version: Version, draft: Path, photos: Mask) -> None:
    photo_table = version.photo_table.take(~photos)
    shutil.rmtree(draft / "photos")
    photo_table.save(draft / "photos")
    if len(photo_table):
        version.photo_index.take(~photos).save(draft / PHOTO_INDEX)
    # These are the features that the restaurants have been served with since the photos were deleted.
    catalogue = Catalogue.load(draft / CATALOGUE)
    photo_features = catalogue.photo_features.copy()
    for row in np.unique(version.photo_table.columns.restaurant[photos]).tolist():
        photo_features[row] = mean_features(photo_table.columns.photo_features[photo_table.rows_of(row)])
    replace_arrays(replace(catalogue, photo_features=photo_features), draft / CATALOGUE)
