"""Finds the restaurants that pass a request's filters, through indexes that are built on first use."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property, reduce
from operator import and_, or_
from zoneinfo import ZoneInfo

import numpy as np

from megusta_recommender.core.arrays import starts_of
from megusta_recommender.core.catalogue import degrees_of, point_km, positions_km
from megusta_recommender.core.facets import Facets, attribute_code, name_code
from megusta_recommender.core.grid import Grid, around
from megusta_recommender.core.kernels import Bits, CodeMatrix, Codes, Days, Kernel, Positions, Shorts
from megusta_recommender.core.nearness import kilometres
from megusta_recommender.core.row_sets import (
    InvertedLists,
    RowSet,
    cached_sets,
    count_rows,
    first_rows,
    set_row,
)
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.hours import DAY
from megusta_recommender.data.values import category_names, price_level
from megusta_recommender.schemas.requests import ListRequest, Point, opening_moment

FEW = 1 / 32  # of the restaurants. Reading the hours of so few costs less than keeping everyone's.
_NONE = np.zeros(0)


def _minute_of_week(moment: datetime) -> int:
    return moment.weekday() * DAY + moment.hour * 60 + moment.minute


def filters_on_facets(request: ListRequest) -> bool:
    by_tags = request.categories or request.exclude_categories or request.attributes
    return bool(by_tags or request.city or request.near or request.price or request.open_at)


class FacetIndex:
    """Answers with sets of rows. `position` and `grid` are the catalogue's, for the same restaurants."""

    def __init__(self, facets: Facets, position: Positions, grid: Grid) -> None:
        self.facets, self._position, self._grid, self._size = facets, position, grid, len(facets.city)
        self._everything = RowSet.everything(self._size)

    @classmethod
    def of(cls, restaurants: Sequence[Restaurant]) -> "FacetIndex":
        position = positions_km(degrees_of(restaurants))
        return cls(Facets.of(restaurants), position, Grid.of(position))

    def matching(self, request: ListRequest) -> RowSet:
        """Returns the restaurants that pass every filter on facets, and deliver to the request's point."""
        terms = []
        if request.attributes or request.exclude_categories:
            terms.append(self.meeting(request.attributes or (), request.exclude_categories or ()))
        if request.city:
            terms.append(self._cities.with_label(name_code(request.city)))
        if request.price:
            prices = request.price if isinstance(request.price, list) else [request.price]
            terms.append(reduce(or_, [self._prices.with_label(price_level(each) or -1) for each in prices]))
        if request.categories:
            terms.append(self.serving(request.categories))
        matches = reduce(and_, terms) if terms else self._everything
        if near := request.near:
            matches = self._within(matches, near, near.radius_km, _NONE, _NONE)
        if (point := request.point) and self._delivers:
            matches = self.delivering_to(point, matches)
        if request.open_at:
            minutes = self._minutes_by_timezone(opening_moment(request.open_at))
            if matches.count() < FEW * self._size:
                return self._open_among(matches, minutes)
            matches &= self._all_open(minutes)
        return matches

    def serving(self, categories: str | Sequence[str]) -> RowSet:
        """Returns the restaurants that have any of these categories."""
        each = [self._tags.with_label(name_code(name)) for name in category_names(categories)]
        return reduce(or_, each) if each else RowSet.of([], self._size)

    def meeting(self, attributes: str | Sequence[str], excluded: str | Sequence[str]) -> RowSet:
        """Returns the restaurants that have all of these attributes, and none of these categories."""
        each = [self._tags.with_label(attribute_code(name)) for name in category_names(attributes)]
        matches = reduce(and_, each) if each else self._everything
        return matches - self.serving(excluded) if excluded else matches

    def delivering_to(self, point: Point, among: RowSet | None = None) -> RowSet:
        """Returns those of `among`, or of all, that have no delivery radius or have this point within it."""
        among, (by_cell, longest) = among or self._everything, self._longest_radii
        limited = among & self.with_delivery_radius
        return (among - limited) | self._within(limited, point, longest, by_cell, self.facets.delivery_radius)

    @cached_property
    def with_delivery_radius(self) -> RowSet:
        return RowSet.of_mask(~np.isnan(self.facets.delivery_radius))

    @cached_property
    def with_hours(self) -> RowSet:
        return RowSet.of_mask(np.diff(self._span_starts) > 0)

    @cached_property
    def without_timezone(self) -> RowSet:
        """The restaurants whose hours are on a clock that is not known."""
        return self.with_hours & RowSet.of_mask(self.facets.timezone == 0)

    def _within(self, among: RowSet, point: Point, km: float, by_cell: Days, by_row: Days) -> RowSet:
        centre = point_km(point.latitude, point.longitude)
        return RowSet(
            _within(self._grid, self._position, among.bits, centre, km, by_cell, by_row), among.size
        )

    def _minutes_by_timezone(self, moment: datetime) -> tuple[int, ...]:
        if not moment.tzinfo:
            return (_minute_of_week(moment),) * (1 + len(self._timezones))
        return -1, *(_minute_of_week(moment.astimezone(zone)) for zone in self._timezones)

    def _open_among(self, among: RowSet, minutes: tuple[int, ...]) -> RowSet:
        hours = self._span_starts, self.facets.spans, self.facets.timezone
        return RowSet(_open_among(among.bits, *hours, np.array(minutes, np.int32)), among.size)

    @cached_property
    def _all_open(self) -> Callable[[tuple[int, ...]], RowSet]:
        return cached_sets(lambda minutes: self._open_among(self.with_hours, minutes), self._size)

    @cached_property
    def _timezones(self) -> list[ZoneInfo]:
        return list(map(ZoneInfo, self.facets.timezones[1:].tolist()))

    @cached_property
    def _span_starts(self) -> Codes:
        return starts_of(np.bincount(self.facets.spans[0], minlength=self._size)).astype(np.int32)

    @cached_property
    def _cities(self) -> InvertedLists:
        return InvertedLists(self.facets.city, self._size)

    @cached_property
    def _prices(self) -> InvertedLists:
        return InvertedLists(self.facets.price, self._size)

    @cached_property
    def _tags(self) -> InvertedLists:
        return InvertedLists(self.facets.categories[1], self._size, self.facets.categories[0])

    @cached_property
    def _delivers(self) -> bool:
        return self.with_delivery_radius.count() > 0

    @cached_property
    def _longest_radii(self) -> tuple[Days, float]:
        """The longest delivery radius in each cell of the grid, and of all."""
        radii = np.nan_to_num(self.facets.delivery_radius)[self._grid.rows]
        return np.maximum.reduceat(radii, self._grid.starts[:-1]), float(radii.max())


@Kernel
def _within(
    grid: Grid, position: Positions, among: Bits, centre: Positions, km: float, by_cell: Days, by_row: Days
) -> Bits:
    """Goes by the distance along the ground: `km`, or each restaurant's own if `by_row` is not empty."""
    found = around(grid, among, centre, 0, km, by_cell)
    for row in first_rows(found, 0, count_rows(found)):
        set_row(found, row, kilometres(position, row, centre, 0) <= (by_row[row] if len(by_row) else km))
    return found


@Kernel
def _open_among(among: Bits, starts: Codes, spans: CodeMatrix, timezone: Shorts, minutes: Codes) -> Bits:
    found = np.zeros(len(among), np.uint64)
    for row in first_rows(among, 0, count_rows(among)):
        minute, is_open = minutes[timezone[row]], False
        for span in range(starts[row], starts[row + 1]):
            is_open |= (spans[1, span] <= minute) & (minute < spans[2, span])
        set_row(found, row, is_open)
    return found
