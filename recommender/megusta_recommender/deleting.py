"""Which pictures may leave the disk. One content can be several photos, in the store and in each version."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from megusta_recommender.store.queries import tombstones_since, uploaded_among
from megusta_recommender.store.records import Tombstone
from megusta_recommender.version import UNREADABLE, Version


def voided_by(tombstone: Tombstone, versions: Iterable[Version]) -> set[str]:
    """The digests of the versions' photos that it covers."""
    digests: set[str] = set()
    for version in _with_galleries(versions):
        voided = version.gallery.voided({tombstone}, version.place_ids)
        digests.update(version.gallery.columns.digest[voided].astype(str).tolist())
    return digests


def unshown(digests: set[str], versions: Iterable[Version], store: Connection) -> set[str]:
    """Those of `digests` that belong to no photo any more. Only a writer's connection keeps uploads out."""
    left = set(digests)
    for version in _with_galleries(versions):
        if left:
            voided = version.gallery.voided(set(tombstones_since(store, version.change)), version.place_ids)
            shown = version.gallery.columns.digest[~voided]
            left.difference_update(shown[np.isin(shown, np.array(list(left), "S64"))].astype(str).tolist())
    return left - uploaded_among(store, left)


def _with_galleries(versions: Iterable[Version]) -> Iterator[Version]:
    """A damaged version shows nothing, and must not stand in the way of an erasure."""
    for version in versions:
        with suppress(*UNREADABLE):
            if len(version.gallery) and len(version.place_ids):
                yield version
