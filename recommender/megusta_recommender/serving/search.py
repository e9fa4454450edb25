"""The restaurants whose photos look most like a given one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from megusta_embeddings.index import PhotoIndex
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.serving.albums import Picture
from megusta_recommender.serving.snapshot import Snapshot


class Match(NamedTuple):
    row: int
    cosine: float
    picture: Picture


def lookalikes(snapshot: Snapshot, vector: Floats, allowed: Mask | None, limit: int) -> list[Match]:
    """Best first, each place once, by its nearest photo."""
    places = np.ones(len(snapshot), bool) if allowed is None else allowed
    version = snapshot.version
    matches: list[Match] = []
    if len(version.gallery):
        place = version.gallery.columns.place
        shown = places[place] & ~snapshot.albums.hidden
        matches += map(Match._make, _nearest(version.photo_index, place, shown, vector, limit))
    for live in snapshot.albums.index.segments:
        for row, cosine, photo in _nearest(live.index, live.place, places[live.place], vector, limit):
            matches.append(Match(row, cosine, live.uploads[photo]))
    best: dict[int, Match] = {}
    for match in sorted(matches, key=lambda match: -match.cosine):
        best.setdefault(match.row, match)
    return list(best.values())[:limit]


def _nearest(
    index: PhotoIndex, place: Rows, allowed: Mask, vector: Floats, limit: int
) -> Iterator[tuple[int, float, int]]:
    """The place, cosine and row of the nearest photos, until they are of `limit` places or run out."""
    count = 8 * limit
    while True:
        (photos,), (cosines,) = index.search(vector[np.newaxis], count, allowed)
        if len(photos) < count or len(np.unique(place[photos])) >= limit:
            return zip(place[photos].tolist(), cosines.tolist(), photos.tolist(), strict=True)
        count *= 8
