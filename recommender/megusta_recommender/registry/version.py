"""Reads and writes one version: the model, and all else that is needed to serve it without DATA."""

import fcntl
import os
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import DamagedVersion, NewerVersion, OlderVersion
from megusta_embeddings.cache import EmbeddedPhotos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.index import PhotoIndex
from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.facets import Facets
from megusta_recommender.core.query import Histories, StoredHistories
from megusta_recommender.core.row_sets import InvertedLists, RowSet
from megusta_recommender.core.texts import Ids, Texts
from megusta_recommender.data.dataset import Dataset, RatingScale, Restaurant
from megusta_recommender.data.ids import folded_name, hash_ids, hash_numbers
from megusta_recommender.ranking.model import Model
from megusta_recommender.ranking.tallies import Tallies
from megusta_recommender.registry.photo_table import PhotoTable
from megusta_recommender.retrieval.filters import FacetIndex
from megusta_recommender.search.encoders import SearchEncoder
from megusta_recommender.search.passages import listing_passages
from megusta_recommender.search.text_index import TextIndex
from megusta_recommender.store.user_keys import UserKeys

FORMAT = 4
OLDEST_FORMAT = 3  # it is migrated before it is used, in upgrading.py
MANIFEST = "version.json"
REPORT = "report.html"
SOURCES = "sources.json"
OPENINGS = "openings.json"
CATALOGUE = "model/features/catalogue"
PHOTO_ENCODER, PHOTO_INDEX = "encoder", "photos/index.faiss"
TEXT_ENCODERS, TEXT_INDEX = "search/encoders", "search/index"
UNREADABLE = (OSError, ValueError, TypeError, EOFError)  # what a part of a damaged version raises
MOST_DECODED = 4096  # restaurants that a process keeps as objects


class Format(msgspec.Struct, frozen=True):
    format: int


class Manifest(Format, frozen=True):
    """The content of version.json."""

    created: datetime
    change: int  # the store's changes up to this number are in the version
    scale: RatingScale
    dated: bool
    cities: list[str]
    categories: list[str]
    facts: dict[str, Any]
    attributes: list[str] = []


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """What DATA said of a restaurant at a training, and which live edits were laid over that."""

    row: Restaurant | msgspec.UnsetType | None = msgspec.UNSET  # None if it had none; unset if not known
    kept: list[str] = []  # the fields


class Version:
    """One published model. Each part is opened on first use, and no process prunes it while this lives."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.checks: dict[str, Callable[[], None]] = {}  # by folder, of the encoders not yet verified
        try:
            self._manifest_file = self._hold_open(MANIFEST)
            fcntl.flock(self._manifest_file, fcntl.LOCK_SH)
            text = (folder / MANIFEST).read_bytes()
            if not OLDEST_FORMAT <= (written := msgspec.json.decode(text, type=Format).format) <= FORMAT:
                readable = f"formats {OLDEST_FORMAT} to {FORMAT}"
                found = f"Version {self.name} has format {written}, and this release reads {readable}"
                if written > FORMAT:
                    raise NewerVersion(f"{found}: a newer one wrote it. Upgrade megusta.")
                raise OlderVersion(f"{found}. Train again.")
            self.manifest = msgspec.json.decode(text, type=Manifest)
        except (OSError, ValueError) as error:
            raise DamagedVersion(f"Version {self.name} is damaged: {error}") from error
        self.facts, self.scale, self.change = self.manifest.facts, self.manifest.scale, self.manifest.change

    def open_personal_parts(self) -> None:
        """Opens all that an erasure rewrites, so that this object never mixes the old and the new."""
        _ = self.model, self.user_ids, self.reviews, self.events, len(self.photo_table) and self._index_file
        _ = self.text_index

    def is_rewritten(self) -> bool:
        """Returns whether another folder has taken the version's name since it was opened."""
        try:
            return not os.path.samestat(os.fstat(self._manifest_file), (self.folder / MANIFEST).stat())
        except OSError:
            return False

    def source(self, restaurant_id: str) -> Source:
        """Returns what DATA said of a restaurant at this version's training."""
        row = self.restaurant_ids.row(restaurant_id)
        return self._sources.get(restaurant_id) or Source(self.restaurant(row) if row >= 0 else None)

    @cached_property
    def model(self) -> Model:
        return Model.load(self.folder / "model")

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder(folder) if (folder := self._checked(PHOTO_ENCODER)).exists() else None

    @cached_property
    def user_ids(self) -> Ids:
        return Ids.load(self.folder / "user_ids")

    @cached_property
    def reviews(self) -> StoredHistories:
        return StoredHistories.load(self.folder / "reviews")

    @cached_property
    def events(self) -> EventLog | None:
        """Every user's events, or None where the reviews say all that they do."""
        return EventLog.load(folder) if (folder := self.folder / "events").exists() else None

    @cached_property
    def restaurant_ids(self) -> Ids:
        return Ids.load(self.folder / "restaurant_ids")

    @cached_property
    def id_hashes(self) -> NDArray[np.void]:
        """By restaurant row, a short hash that is the same for it in every version."""
        return hash_ids(self.restaurant_ids)

    @cached_property
    def rows_by_hash(self) -> InvertedLists:
        return InvertedLists(hash_numbers(self.id_hashes), len(self.id_hashes))

    @cached_property
    def restaurant_row(self) -> Callable[[str], int]:
        """Finds an id's row through a cache, as requests name the same restaurants again and again."""
        return lru_cache(MOST_DECODED)(self.restaurant_ids.row)

    @cached_property
    def restaurant(self) -> Callable[[int], Restaurant]:
        """Decodes the restaurant in a row, through a cache."""
        restaurants, decode = Texts.load(self.folder / "restaurants"), msgspec.json.Decoder(Restaurant).decode
        return lru_cache(MOST_DECODED)(lambda row: decode(restaurants.raw(row)))

    @cached_property
    def facets(self) -> Facets:
        return Facets.load(self.folder / "facets")

    @cached_property
    def facet_index(self) -> FacetIndex:
        return FacetIndex(self.facets, self.model.catalogue.position, self.model.catalogue.grid)

    @cached_property
    def unclosed(self) -> RowSet:
        return RowSet.of_mask(~self.facets.closed)

    @cached_property
    def tallies(self) -> Tallies:
        return Tallies(self.reviews, self.scale, self.facets)

    @cached_property
    def openings(self) -> dict[str, float]:
        """By id, the day on which a training first found each of the latest restaurants."""
        file = self.folder / OPENINGS
        return msgspec.json.decode(file.read_bytes(), type=dict[str, float]) if file.exists() else {}

    @cached_property
    def photo_table(self) -> PhotoTable:
        return PhotoTable.load(self.folder / "photos")

    @cached_property
    def photo_index(self) -> PhotoIndex:
        """The index of the photo table's vectors, by row. An empty photo table has none."""
        return PhotoIndex.load(Path(f"/dev/fd/{self._index_file}"))

    @cached_property
    def text_index(self) -> TextIndex | None:
        return TextIndex.load(folder) if (folder := self.folder / TEXT_INDEX).exists() else None

    @cached_property
    def listing_index(self) -> TextIndex:
        """Stands in, by the restaurants' own words, in a version that was written with no text index."""
        return TextIndex.of(
            listing_passages(enumerate(map(self.restaurant, range(len(self.restaurant_ids)))))
        )

    @cached_property
    def search_encoders(self) -> dict[str, SearchEncoder]:
        """The text encoders, by the name of their vector space."""
        return {folder.name: SearchEncoder(folder) for folder in self._checked(TEXT_ENCODERS).glob("*")}

    @cached_property
    def _index_file(self) -> int:
        """The index's open file, which costs nothing to hold, unlike the library that reads it."""
        return self._hold_open(PHOTO_INDEX)

    @cached_property
    def _sources(self) -> dict[str, Source]:
        file = self.folder / SOURCES
        return msgspec.json.decode(file.read_bytes(), type=dict[str, Source]) if file.exists() else {}

    def _checked(self, part: str) -> Path:
        if check := self.checks.get(part):
            check()
        return self.folder / part

    def _hold_open(self, name: str) -> int:
        descriptor = os.open(self.folder / name, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor


def write_version(
    folder: Path, dataset: Dataset, model: Model, change: int, facts: dict[str, Any], has_photos: bool = False
) -> None:
    """Writes a version. Its photo table is empty, unless `has_photos` says that `write_photos` wrote one."""
    folder.mkdir(parents=True, exist_ok=True)
    restaurants = dataset.restaurants
    model.save(folder / "model")
    Ids.of([user_id.encode() for user_id in dataset.user_ids]).save(folder / "user_ids")
    Ids.of([restaurant.restaurant_id.encode() for restaurant in restaurants]).save(folder / "restaurant_ids")
    Texts.of([msgspec.json.encode(restaurant) for restaurant in restaurants]).save(folder / "restaurants")
    Facets.of(restaurants).save(folder / "facets")
    as_given = Histories.of(dataset.reviews, RatingScale(low=0, high=1, like_from=0), len(dataset.user_ids))
    StoredHistories(as_given.offsets, as_given.restaurant, as_given.centred_rating, as_given.day).save(
        folder / "reviews"
    )
    if dataset.events.say_more_than(dataset.reviews):
        EventLog.of(dataset.events, len(dataset.user_ids)).save(folder / "events")
    if not has_photos:
        without_photos = replace(dataset, photos=dataset.photos[np.arange(0)])
        photo_features = np.zeros((0, model.photo_projection.width), np.float32)
        PhotoTable.of(without_photos, [], [], photo_features, np.zeros(0, bool)).save(folder / "photos")
    manifest = Manifest(
        FORMAT,
        datetime.now(UTC),
        change,
        dataset.scale,
        not np.isnan(dataset.reviews.day).all(),
        _commonest(restaurant.city for restaurant in restaurants if restaurant.city),
        _commonest(category for restaurant in restaurants for category in restaurant.categories),
        facts,
        _commonest(attribute for restaurant in restaurants for attribute in restaurant.attributes),
    )
    write_manifest(folder, manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def write_sources(folder: Path, sources: dict[str, Source]) -> None:
    """Writes the sources of edited or deleted restaurants. For any other, the version has DATA's row."""
    if sources:
        (folder / SOURCES).write_bytes(msgspec.json.encode(sources, order="sorted"))


def write_photos(
    folder: Path,
    dataset: Dataset,
    encoder: Encoder,
    embedded: EmbeddedPhotos,
    photo_features: Floats,
    user_key: UserKeys,
) -> None:
    """Writes the encoder, photo table and index. `embedded` and `photo_features` have a row a photo."""
    encoder.copy_to(folder / PHOTO_ENCODER)
    if embedded.digests:
        order = dataset.photos.restaurant.argsort(kind="stable")
        photos, digests = dataset.photos[order], [embedded.digests[row] for row in order]
        owners = [user_key(dataset.user_ids[user]) if user >= 0 else "" for user in photos.user.tolist()]
        columns = digests, owners, photo_features[order], encoder.are_documents(embedded.vectors)[order]
        PhotoTable.of(replace(dataset, photos=photos), *columns).save(folder / "photos")
        PhotoIndex.build(embedded.vectors, order=order).save(folder / PHOTO_INDEX)


def _commonest(names: Iterable[str]) -> list[str]:
    """Returns the commonest names, each in its commonest spelling. Filters treat all its spellings alike."""
    spellings = defaultdict[str, Counter[str]](Counter)
    for name, count in Counter(names).items():
        spellings[folded_name(name)][name] = count
    commonest = sorted(spellings.values(), key=Counter.total, reverse=True)[:200]
    return [counts.most_common(1)[0][0] for counts in commonest]
