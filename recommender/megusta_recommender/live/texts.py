"""Lays live edits and deletions over a version's text index, which gives what a search by words reads."""

from weakref import WeakKeyDictionary

import numpy as np

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.registry.version import Version
from megusta_recommender.search.corpus import Corpus, Segment
from megusta_recommender.search.passages import REVIEW, listing_passages
from megusta_recommender.search.text_index import TextIndex

# Each loaded version's last corpus, with the changes that it holds. Feedback and uploads leave it as it is.
_latest = WeakKeyDictionary[Version, tuple[object, Corpus]]()


def live_corpus(snapshot: Snapshot) -> Corpus:
    """Returns all that is written about the snapshot's restaurants."""
    changes, latest = (snapshot.edited, snapshot.tombstones), _latest.get(snapshot.version)
    if not latest or latest[0] != changes:
        dictionaries = [encoder.knows for encoder in snapshot.version.search_encoders.values()]
        latest = _latest[snapshot.version] = changes, Corpus(_segments(snapshot), len(snapshot), dictionaries)
    return latest[1]


def _segments(snapshot: Snapshot) -> list[Segment]:
    """Hides deleted reviews and the old words of edited restaurants, and indexes their new words apart."""
    version = snapshot.version
    trained = version.text_index or version.listing_index
    reworded = {
        row: restaurant
        for row, restaurant in snapshot.edited.items()
        if row >= len(version.restaurant_ids) or _words(restaurant) != _words(version.restaurant(row))
    }
    hidden = trained.deleted_by(snapshot.tombstones, version.restaurant_ids)
    hidden |= np.isin(trained.columns.restaurant, list(reworded)) & (trained.columns.field != REVIEW)
    passages = listing_passages(reversed(reworded.items()))  # the newest come first to the text tower
    vectors = {space: encoder.embed_edited(passages) for space, encoder in version.search_encoders.items()}
    edited = [Segment(TextIndex.of(passages).with_vectors(vectors))] if passages else []
    return [Segment(trained, hidden if hidden.any() else None), *edited]


def _words(restaurant: Restaurant) -> object:
    return restaurant.name, restaurant.categories, restaurant.description
