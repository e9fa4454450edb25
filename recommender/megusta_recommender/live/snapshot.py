"""The catalogue at one moment: a version, with the restaurants and photos that have changed since."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.core.arrays import Mask
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.photos import LivePhotos
from megusta_recommender.live.uploads import Upload
from megusta_recommender.ranking.model import Model
from megusta_recommender.ranking.tallies import Tallies
from megusta_recommender.registry.photo_table import mean_features
from megusta_recommender.registry.version import Version
from megusta_recommender.retrieval.filters import Facets, filters_on_facets
from megusta_recommender.schemas.replies import Stamp
from megusta_recommender.schemas.requests import ListRequest, opening_moment
from megusta_recommender.store.records import CatalogueChanges, Tombstone

MOST_WITHOUT_TIMEZONE = 0.1  # of the restaurants with hours that a request asks about


@dataclass(frozen=True)
class Snapshot:
    """Never altered, so a request that holds one sees one state throughout."""

    version: Version
    change: int  # the last that it takes in
    earlier_model: Model
    live_photos: LivePhotos
    outdated: frozenset[int] = frozenset()  # the restaurants that differ from what `earlier_model` knows
    new_rows: dict[str, int] = field(default_factory=dict)  # of restaurants that the version does not have
    put: dict[int, Restaurant] = field(default_factory=dict)
    deleted: frozenset[int] = frozenset()
    stale: bool = False
    voided: dict[str, set[str]] = field(default_factory=dict)  # by user key, what a stale store has missed

    @classmethod
    def of(cls, version: Version) -> "Snapshot":
        return cls(
            version,
            version.change,
            version.model,
            LivePhotos(version, np.zeros(len(version.photo_table), bool)),
        )

    def after(self, changes: CatalogueChanges, uploaded: Sequence[Upload]) -> "Snapshot":
        """Tombstones go first, as whatever the store still holds came after them."""
        opened: dict[str, int] = {}
        put = {}
        for edits in changes.restaurants:
            if (row := self.row(edits.restaurant_id)) < 0:
                if not edits.is_put:  # it was patched while another version was current
                    continue
                row = opened[edits.restaurant_id] = len(self) + len(opened)
            trained = self.version.restaurant(row) if row < len(self.version.restaurant_ids) else None
            put[row] = edits.over_trained(trained, self.version.change)
        deleted = {self.row(one.restaurant_id) for one in changes.tombstones if one.is_of_restaurant}
        live_photos, rephotographed = self.live_photos.after(
            changes.tombstones, uploaded, opened, lambda id_: opened.get(id_, self.row(id_))
        )
        # The model is brought up to date when an answer needs it, and so once for a run of writes.
        built = self.__dict__.get("model")
        return replace(
            self,
            change=changes.change,
            earlier_model=built or self.earlier_model,
            live_photos=live_photos,
            outdated=(frozenset() if built else self.outdated).union(put, rephotographed),
            new_rows=self.new_rows | opened,
            put=self.put | put,
            deleted=(self.deleted | deleted).difference(put, [-1]),
        )

    def gone_stale(self, tombstones: set[Tombstone]) -> "Snapshot":
        """With the deletions that are known to have come since."""
        voided: dict[str, set[str]] = {}
        for tombstone in tombstones:
            voided.setdefault(tombstone.user_key, set()).add(tombstone.restaurant_id)
        return replace(
            self.after(CatalogueChanges(self.change, tombstones, [], []), []), stale=True, voided=voided
        )

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp(version=self.version.name, stale=self.stale)

    @property
    def tallies(self) -> Tallies:
        return self.version.tallies

    def __len__(self) -> int:
        return len(self.version.restaurant_ids) + len(self.new_rows)

    @cached_property
    def model(self) -> Model:
        if not self.outdated:
            return self.earlier_model
        rows = sorted(self.outdated)
        means = np.array([mean_features(self.live_photos.of(row).photo_features) for row in rows])
        restaurants = [self.restaurant(row) for row in rows]
        return self.earlier_model.with_restaurants(np.array(rows, np.int32), restaurants, means)

    def row(self, restaurant_id: str) -> int:
        """-1 for an unknown restaurant. A deleted one keeps its row, as histories still tell of it."""
        row = self.version.restaurant_row(restaurant_id)
        return row if row >= 0 else self.new_rows.get(normalised_id(restaurant_id), -1)

    def listed_row(self, restaurant_id: str) -> int:
        """-1 for a deleted restaurant too."""
        row = self.row(restaurant_id)
        return -1 if row in self.deleted else row

    def find(self, restaurant_id: str) -> int:
        if (row := self.listed_row(restaurant_id)) < 0:
            raise NotFound(f"There is no restaurant {restaurant_id!r}.")
        return row

    def restaurant(self, row: int) -> Restaurant:
        return self.put.get(row) or self.version.restaurant(row)

    def allowed(self, request: ListRequest) -> Mask | None:
        """The restaurants that may be in the list, or None for all. The caller must not write to it."""
        if request.among is None and not request.exclude and not filters_on_facets(request):
            return None if self._all_listed else self._listed
        allowed = self._listed.copy()
        if request.among is not None:
            among = np.zeros_like(allowed)
            among[self._known_rows(request.among)] = True
            allowed &= among
        if request.exclude:
            allowed[self._known_rows(request.exclude)] = False
        if request.open_at and opening_moment(request.open_at).tzinfo:
            self._require_timezones(request, allowed)
        if filters_on_facets(request):
            allowed &= self._marked(lambda facets: facets.matching(request))
        return allowed

    def digest(self, restaurant_id: str, photo_id: str) -> str:
        if digest := self.live_photos.digest(self.find(restaurant_id), normalised_id(photo_id)):
            return digest
        raise NotFound(f"Restaurant {restaurant_id!r} has no photo {photo_id!r}")

    def _require_timezones(self, request: ListRequest, allowed: Mask) -> None:
        """A few restaurants without a time zone just do not match. With many, the list would mislead."""
        if not (unknown := allowed & self._marked(lambda facets: facets.without_timezone)).any():
            return
        at_any_time = msgspec.structs.replace(request, open_at=None)
        asked = allowed & self._marked(lambda facets: facets.matching(at_any_time) & facets.with_hours)
        if len(rows := np.flatnonzero(unknown & asked)) > MOST_WITHOUT_TIMEZONE * np.count_nonzero(asked):
            raise InvalidRequest(
                f"The time has an offset, and the time zone of {len(rows):,} of these restaurants is not "
                f"known, such as {self.restaurant(rows.item(0)).restaurant_id!r}. Give them a `timezone` or "
                "a position, or give the local time without an offset - at `$.open_at`"
            )

    def _marked(self, mark: Callable[[Facets], Mask]) -> Mask:
        """What `mark` says of every restaurant, as it is now."""
        marked = np.zeros(len(self), bool)
        marked[: len(self.version.restaurant_ids)] = mark(self.version.facets)
        if self.put:
            marked[list(self.put)] = mark(self._facets_of_put)
        return marked

    @cached_property
    def _listed(self) -> Mask:
        """The restaurants that are neither closed nor deleted."""
        listed = np.ones(len(self), bool)
        listed[: len(self.version.restaurant_ids)] = ~self.version.facets.closed
        listed[list(self.put)] = [not restaurant.closed for restaurant in self.put.values()]
        listed[list(self.deleted)] = False
        return listed

    @cached_property
    def _all_listed(self) -> bool:
        return bool(self._listed.all())

    @cached_property
    def _facets_of_put(self) -> Facets:
        return Facets.of(list(self.put.values()))

    def _known_rows(self, restaurant_ids: list[str]) -> list[int]:
        return [row for row in map(self.row, restaurant_ids) if row >= 0]
