"""Finds the restaurants whose photos look most like a given one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import Floats, Mask, Rows
from megusta_recommender.live.photos import PhotoRef
from megusta_recommender.live.snapshot import Snapshot


class Match(NamedTuple):
    row: int
    cosine: float
    picture: PhotoRef


def nearest_restaurants(snapshot: Snapshot, vector: Floats, allowed: Mask | None, limit: int) -> list[Match]:
    """Returns each restaurant once, by its nearest photo, best first."""
    restaurants = np.ones(len(snapshot), bool) if allowed is None else allowed
    version = snapshot.version
    matches: list[Match] = []
    if len(version.photo_table):
        restaurant = version.photo_table.columns.restaurant
        searchable = restaurants[restaurant] & ~snapshot.live_photos.hidden
        matches += map(Match._make, _nearest(version.photo_index, restaurant, searchable, vector, limit))
    for segment in snapshot.live_photos.index.segments:
        nearest = _nearest(segment.index, segment.restaurant, restaurants[segment.restaurant], vector, limit)
        matches += (Match(row, cosine, segment.uploads[photo]) for row, cosine, photo in nearest)
    best: dict[int, Match] = {}
    for match in sorted(matches, key=lambda match: -match.cosine):
        best.setdefault(match.row, match)
    return list(best.values())[:limit]


def _nearest(
    index: PhotoIndex, restaurant: Rows, allowed: Mask, vector: Floats, limit: int
) -> Iterator[tuple[int, float, int]]:
    """Returns the restaurant, cosine and row of enough nearest photos to cover `limit` restaurants."""
    count = limit + 70
    while True:
        (photos,), (cosines,) = index.search(vector[np.newaxis], count, allowed)
        if len(photos) < count or len(np.unique(restaurant[photos])) >= limit:
            return zip(restaurant[photos].tolist(), cosines.tolist(), photos.tolist(), strict=True)
        count *= 8
