"""Decides which live edits of restaurants a training keeps. An edit holds until DATA changes that field.

Each version records what DATA said of the edited restaurants, and which edits it kept. A training compares
DATA with the current version's record. So an edit that has lapsed stays so when DATA changes back, and a
version that is never promoted, or is rolled back, ends no edit.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import UNSET
from msgspec.structs import replace

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.registry.version import UNREADABLE, Source, Version
from megusta_recommender.store.records import CatalogueChanges, RestaurantEdits

_POSITION = ("latitude", "longitude")  # they hold or lapse together


def with_edits(
    restaurants: Iterable[Restaurant], changes: CatalogueChanges, versions: Sequence[Version]
) -> tuple[list[Restaurant], dict[str, Source]]:
    """Returns the edited restaurants, and the next version's record.

    `restaurants` are DATA's. `versions` are the current one, and then any newer ones in order.
    """
    in_data = {restaurant.restaurant_id: restaurant for restaurant in restaurants}
    deleted = [tombstone.restaurant_id for tombstone in changes.tombstones if tombstone.deletes_restaurant]
    # The deleted are recorded too, as they may be put again.
    sources = {id_: Source(_comparable_row(in_data.get(id_), None)) for id_ in deleted}
    edited = []
    for edits in changes.restaurants:
        restaurant_id = edits.restaurant_id
        row, before = in_data.get(restaurant_id), _recorded_source(versions[:1], restaurant_id)
        now = _comparable_row(row, before.row or None)
        kept = [field for field in edits.changes if _edit_holds(edits, field, now, versions)]
        sources[restaurant_id] = Source(now, kept)
        if edits.is_put:
            edited.append(edits.apply(now or Restaurant(restaurant_id), kept))
        elif base := row if _has_only_id(now) else now:
            edited.append(edits.apply(base, kept))
    return edited, sources


def _comparable_row(row: Restaurant | None, before: Restaurant | None) -> Restaurant | None:
    """Returns DATA's row. A restaurant that has left its table has closed, and is otherwise as before."""
    if row and not (row.closed and _has_only_id(row)):
        return row
    return replace(before, closed=True) if before and not _has_only_id(before) else before


def _edit_holds(
    edits: RestaurantEdits, field: str, now: Restaurant | None, versions: Sequence[Version]
) -> bool:
    """Tells whether an edited field still holds, given the row that DATA has `now`."""
    change, restaurant_id = edits.changes[field], edits.restaurant_id
    seen = [_recorded_source(versions[:1], restaurant_id)]
    if seen[0].row is UNSET:
        return True
    if change <= versions[0].change and field not in seen[0].kept:
        return False
    # A staged or rolled-back version may have seen DATA change before the edit was made.
    if earlier := [version for version in versions[1:] if version.change < change]:
        seen.append(_recorded_source(earlier, restaurant_id))
    blank, names = Restaurant(restaurant_id), _POSITION if field in _POSITION else (field,)
    return any(
        all(getattr(source.row or blank, name) == getattr(now or blank, name) for name in names)
        for source in seen
        if source.row is not UNSET
    )


def _recorded_source(versions: Sequence[Version], restaurant_id: str) -> Source:
    """Returns what the last of the versions recorded of DATA's row."""
    if versions:
        with suppress(*UNREADABLE):
            return versions[-1].source(restaurant_id)
    return Source()


def _has_only_id(restaurant: Restaurant | None) -> bool:
    """Tells whether DATA has at most the id of a restaurant, as from a review."""
    return not restaurant or replace(restaurant, closed=False) == Restaurant(restaurant.restaurant_id)
