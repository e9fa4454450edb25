"""Shows the catalogue at one moment: a version, with the restaurants and photos that have changed since."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter, methodcaller
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.core.facets import Facets
from megusta_recommender.core.kernels import Codes
from megusta_recommender.core.query import UserProfile
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.data.local_time import timezone_of
from megusta_recommender.live.id_hashes import IdHashes
from megusta_recommender.live.photos import LivePhotos
from megusta_recommender.live.profile_cache import ProfileCache
from megusta_recommender.live.recent_values import RecentValues
from megusta_recommender.live.recent_visitors import RecentVisitors
from megusta_recommender.live.uploads import Upload
from megusta_recommender.ranking.model import Model, Ranked
from megusta_recommender.ranking.preferences import LikedFactors, liked_factors, with_likes
from megusta_recommender.ranking.rules import NO_RULES, ActiveRules, RuleBook
from megusta_recommender.ranking.tallies import Tallies
from megusta_recommender.registry.photo_table import mean_features
from megusta_recommender.registry.version import Version
from megusta_recommender.retrieval.filters import FacetIndex, filters_on_facets
from megusta_recommender.schemas.replies import Stamp
from megusta_recommender.schemas.requests import ListRequest, Point, opening_moment
from megusta_recommender.store.controls import Controls
from megusta_recommender.store.records import CatalogueChanges, Tombstone

KEPT_CANDIDATES = 1_000_000  # of 12 bytes each, and as many older ones
MOST_WITHOUT_TIMEZONE = 0.1  # of the restaurants with hours that a request asks about


def _changes_timezone(old: Restaurant, new: Restaurant) -> bool:
    """Looks zones up only for a restaurant that has moved, as their map is large."""
    clock = attrgetter("timezone", "latitude", "longitude")
    return clock(old) != clock(new) and timezone_of(old) != timezone_of(new)


@dataclass(frozen=True)
class Snapshot:
    """Holds all that a request reads of the catalogue. It is never altered, so a request sees one state.

    The cached properties are lazy views. Each is computed from the fields when it is first read.
    """

    version: Version
    change: int  # the last that it includes
    base_model: Model
    live_photos: LivePhotos
    outdated: frozenset[int] = frozenset()  # the restaurants that differ from what `base_model` knows
    new_rows: dict[str, int] = field(default_factory=dict)  # of restaurants that the version does not have
    edited: dict[int, Restaurant] = field(default_factory=dict)
    deleted: frozenset[int] = frozenset()
    tombstones: frozenset[Tombstone] = frozenset()  # all since the version
    stale: bool = False
    missed_deletions: dict[str, set[str]] = field(default_factory=dict)  # of a stale store, by user key
    last_change: int = 0  # of any kind, feedback too; `change` follows only the catalogue
    recent_visitors: RecentVisitors | None = None
    profiles: ProfileCache = field(default_factory=ProfileCache)  # shared by the snapshots that they fit
    controls: Controls = field(default_factory=Controls)
    has_feedback: bool = False  # whether any event or deletion has come since the version
    has_preferences: bool = False  # whether any user has stated some

    @classmethod
    def from_version(cls, version: Version) -> "Snapshot":
        live_photos = LivePhotos(version, hidden=np.zeros(len(version.photo_table), bool))
        return cls(version, version.change, version.model, live_photos)

    def with_changes(
        self, changes: CatalogueChanges, uploads: Sequence[Upload], controls: Controls
    ) -> "Snapshot":
        """Returns the next snapshot. Tombstones go first, as whatever the store holds came after them."""
        new_rows: dict[str, int] = {}
        edited = {}
        for edits in changes.restaurants:
            if (row := self.row(edits.restaurant_id)) < 0:
                if not edits.is_put:  # it was patched while another version was current
                    continue
                row = new_rows[edits.restaurant_id] = len(self) + len(new_rows)
            trained = self.version.restaurant(row) if row < len(self.version.restaurant_ids) else None
            edited[row] = edits.apply_to_trained(trained, self.version.change)
        deleted = {self.row(each.restaurant_id) for each in changes.tombstones if each.deletes_restaurant}
        live_photos, rephotographed = self.live_photos.with_changes(
            changes.tombstones, uploads, new_rows, lambda id_: new_rows.get(id_, self.row(id_))
        )
        # A new restaurant outdates no profile, as the store shows its events again.
        known = (row for row in edited if row < len(self))
        rezoned = (row for row in known if _changes_timezone(self.restaurant(row), edited[row]))
        profiles = self.profiles.without({each.user_key for each in changes.tombstones}, rezoned)
        model = self.__dict__.get("model")  # None unless a request has read it
        return replace(
            self,
            change=changes.change,
            base_model=model or self.base_model,
            live_photos=live_photos,
            outdated=(frozenset() if model else self.outdated).union(edited, rephotographed),
            new_rows=self.new_rows | new_rows,
            edited=self.edited | edited,
            deleted=(self.deleted | deleted).difference(edited, [-1]),
            tombstones=self.tombstones | changes.tombstones if changes.tombstones else self.tombstones,
            profiles=profiles,
            controls=controls,
        )

    def with_feedback(
        self, last_change: int, recent_visitors: RecentVisitors | None, **flags: bool
    ) -> "Snapshot":
        """Returns the snapshot as of a later change, with the lazy views that this one has computed."""
        snapshot = copy(self)
        vars(snapshot).update(last_change=last_change, recent_visitors=recent_visitors, **flags)
        return snapshot

    @property
    def has_changes(self) -> bool:
        """Whether any user may differ from what the version has of them."""
        return self.has_feedback or self.stale

    def as_stale(self, tombstones: set[Tombstone]) -> "Snapshot":
        """Returns a stale snapshot, with the deletions that are known to have come since this one."""
        missed: dict[str, set[str]] = {}
        for tombstone in tombstones:
            missed.setdefault(tombstone.user_key, set()).add(tombstone.restaurant_id)
        snapshot = self.with_changes(CatalogueChanges(self.change, tombstones, [], []), [], self.controls)
        return replace(snapshot, stale=True, missed_deletions=missed)

    @cached_property
    def kept_rankings(self) -> RecentValues[tuple[ActiveRules, Ranked]]:
        """The candidates that were ranked lately against this catalogue. See api/kept_rankings.py."""
        return RecentValues(KEPT_CANDIDATES)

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
        """This lazy view is the model with the edited restaurants and their photos.

        The first read after a change computes their features, so a run of writes pays for that once.
        """
        if not self.outdated:
            return self.base_model
        rows = sorted(self.outdated)
        means = np.array([mean_features(self.live_photos.for_restaurant(row).photo_features) for row in rows])
        restaurants = [self.restaurant(row) for row in rows]
        return self.base_model.with_restaurants(np.array(rows, np.int32), restaurants, means)

    def row(self, restaurant_id: str) -> int:
        """Returns a restaurant's row, or -1. A deleted one keeps its row, as histories still tell of it."""
        row = self.version.restaurant_row(restaurant_id)
        return row if row >= 0 else self.new_rows.get(normalised_id(restaurant_id), -1)

    def listed_row(self, restaurant_id: str) -> int:
        """Returns a restaurant's row, or -1 if it is unknown or deleted."""
        row = self.row(restaurant_id)
        return -1 if row in self.deleted else row

    def find(self, restaurant_id: str) -> int:
        """Returns a restaurant's row, or raises NotFound if it is unknown or deleted."""
        if (row := self.listed_row(restaurant_id)) < 0:
            raise NotFound(f"There is no restaurant {restaurant_id!r}.")
        return row

    def restaurant(self, row: int) -> Restaurant:
        return self.edited.get(row) or self.version.restaurant(row)

    @cached_property
    def id_hashes(self) -> IdHashes:
        return IdHashes(self.version, self.new_rows)

    def rules_for(self, request: ListRequest, day: float) -> ActiveRules:
        return self._rule_book.active(day, request.city) if self.controls.rules else NO_RULES

    def liked_factors(self, profile: UserProfile) -> LikedFactors | None:
        """Returns what a person's stated likes multiply the odds of `relevance` by, or None for nothing."""
        if not profile.preferences or not profile.preferences.categories:
            return None
        serving = (methodcaller("serving", [name]) for name in profile.preferences.categories)
        return liked_factors(profile, list(map(self.selected, serving)))

    def with_preferences(self, ranked: Ranked, profile: UserProfile) -> Ranked:
        """Raises the `relevance` of what a person likes, and makes it 0 for what fails their needs."""
        ranked = with_likes(ranked, self.liked_factors(profile))
        if (meeting := self._meeting_needs([profile])) is None:
            return ranked
        return ranked._replace(relevance=ranked.relevance * meeting.holds(ranked.rows))

    def allowed(
        self, request: ListRequest, profiles: Sequence[UserProfile], rules: ActiveRules
    ) -> RowSet | None:
        """Returns the restaurants that may be listed, or None for all."""
        allowed = self.listed if rules.unblocked is None else rules.unblocked
        if (meeting := self._meeting_needs(profiles)) is not None:
            allowed &= meeting
        if request.among is not None:
            allowed &= RowSet.of(self._known_rows(request.among), len(self))
        if request.exclude:
            allowed = allowed.without(self._known_rows(request.exclude))
        if request.open_at and self._lacks_timezones and opening_moment(request.open_at).tzinfo:
            self._require_timezones(request, allowed)
        if filters_on_facets(request) or (request.point and self.has_delivery_radii):
            allowed &= self.selected(lambda index: index.matching(request))
        return None if allowed is self.listed and self._all_listed else allowed

    def delivering_to(self, point: Point) -> RowSet:
        return self.selected(lambda index: index.delivering_to(point))

    def digest(self, restaurant_id: str, photo_id: str) -> str:
        """Returns the digest that names a photo's files, or raises NotFound."""
        if digest := self.live_photos.digest(self.find(restaurant_id), normalised_id(photo_id)):
            return digest
        raise NotFound(f"Restaurant {restaurant_id!r} has no photo {photo_id!r}")

    def _meeting_needs(self, profiles: Sequence[UserProfile]) -> RowSet | None:
        """Returns what meets the needs of all these people, or None if they have none."""
        if not self.has_preferences:
            return None
        stated = [profile.preferences for profile in profiles if profile.preferences]
        needed = [name for each in stated for name in each.attributes]
        excluded = [name for each in stated for name in each.exclude_categories]
        return self.selected(lambda index: index.meeting(needed, excluded)) if needed or excluded else None

    def _require_timezones(self, request: ListRequest, allowed: RowSet) -> None:
        """Refuses `open_at` with an offset if so many lack a time zone that the list would mislead."""
        at_any_time = msgspec.structs.replace(request, open_at=None)
        candidates = allowed & self.selected(lambda index: index.matching(at_any_time) & index.with_hours)
        unknown = candidates & self.selected(attrgetter("without_timezone"))
        if unknown.count() > MOST_WITHOUT_TIMEZONE * candidates.count():
            rows = unknown.rows()
            raise InvalidRequest(
                f"The time has an offset, and the time zone of {len(rows):,} of these restaurants is not "
                f"known, such as {self.restaurant(rows.item(0)).restaurant_id!r}. Give them a `timezone` or "
                "a position, or give the local time without an offset - at `$.open_at`"
            )

    def selected(self, select: Callable[[FacetIndex], RowSet]) -> RowSet:
        """Returns the restaurants that `select` picks, as they are after the edits."""
        trained = select(self.version.facet_index)
        if not self.edited:
            return trained
        return trained.with_changes(self._edited_rows, select(self._edited_index), len(self))

    def facet_values(self, select: Callable[[Facets], NDArray[Any]]) -> NDArray[Any]:
        """Applies `select` to every restaurant's facets, as they are after the edits."""
        trained = select(self.version.facets)
        values = np.zeros((len(self), *trained.shape[1:]), trained.dtype)
        values[: len(trained)] = trained
        if self.edited:
            values[list(self.edited)] = select(self._edited_index.facets)
        return values

    @cached_property
    def listed(self) -> RowSet:
        """The restaurants that are neither closed nor deleted."""
        still_open = RowSet.of_mask(np.array([not each.closed for each in self.edited.values()], bool))
        listed = self.version.unclosed.with_changes(self._edited_rows, still_open, len(self))
        return listed.without(list(self.deleted))

    @cached_property
    def _rule_book(self) -> RuleBook:
        return RuleBook(self.controls.rules, self.row, self.listed)

    @cached_property
    def _all_listed(self) -> bool:
        return self.listed.count() == len(self)

    @cached_property
    def has_delivery_radii(self) -> bool:
        return self.selected(attrgetter("with_delivery_radius")).count() > 0

    @cached_property
    def _lacks_timezones(self) -> bool:
        return self.selected(attrgetter("without_timezone")).count() > 0

    @cached_property
    def _edited_rows(self) -> Codes:
        return np.array(list(self.edited), np.int32)

    @cached_property
    def _edited_index(self) -> FacetIndex:
        return FacetIndex.of(list(self.edited.values()))

    def _known_rows(self, restaurant_ids: list[str]) -> list[int]:
        return [row for row in map(self.row, restaurant_ids) if row >= 0]
