"""Compares a training's data with the current version's, and says what looks like a broken export.

A model can score well on an export that has lost its link to the app's own users and restaurants, so no
figure on held-out reviews would show these.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.core.catalogue import degrees_of, positions_km
from megusta_recommender.core.interactions import FEWEST_DAYS
from megusta_recommender.data.dataset import Dataset, Reviews, is_like, is_visit
from megusta_training.evaluation.data_summary import date_of
from megusta_training.evaluation.external import renumber

MOST_CHANGED = 0.2  # of the ids, positions, ratings or dates that both have
MOST_LOST = 0.5  # of the restaurants that had some fact, or were open
FEWEST_CHANGED = 3  # fewer are edits, however small the data
FACTS = ("name", "categories", "city", "price", "hours")
MOVED_KM = 1.0
REDATED_DAYS = 2.0  # more than any two time zones differ
# New ratings are suspect when there are this many, and their share of likes is this far from the old ones'.
FEWEST_NEW, LARGEST_SWING = 200, 0.4


@dataclass(frozen=True)
class DataChanges:
    """Compares the data that the current version was trained on with today's."""

    version: str  # the current one's name
    before: Dataset  # what it was trained on
    after: Dataset  # DATA with the live store
    last_day: float  # of DATA alone, whose end a few live reviews would hide. NaN without dates.

    def objections(self) -> list[str]:
        """Returns a sentence for each change that looks like a broken export."""
        return [
            *self._of_ids(),
            *self._of_restaurants(),
            *self._of_ratings(),
            *self._of_dates(),
            *self._of_returns(),
        ]

    def _of_ids(self) -> Iterator[str]:
        old, expected, found = self.before.reviews, self._expected, self._old_reviews
        changed_ids = False
        for kind in "user", "restaurant":
            rows = getattr(old, kind)
            lost = ~np.isin(getattr(found, kind), getattr(self.after.reviews, kind))
            count, missing = (len(np.unique(rows[each])) for each in (expected, expected & lost))
            if _too_many(missing, count):
                changed_ids = True
                yield f"{missing:,} of the {count:,} {kind} ids with reviews in {self.version} now have none."
        gone, total = np.count_nonzero(expected & (self._match < 0)), np.count_nonzero(expected)
        if not changed_ids and _too_many(gone, total):
            yield (
                f"{gone:,} of {self.version}'s {total:,} reviews are gone, though most of its users and "
                "restaurants are there. The ids may now stand for others."
            )

    def _of_restaurants(self) -> Iterator[str]:
        today = {each.restaurant_id: each for each in self.after.restaurants}
        old = [each for each in self.before.restaurants if each.restaurant_id in today]
        new = [today[each.restaurant_id] for each in old]
        yield from self._of_positions(degrees_of(old), degrees_of(new))
        for fact in FACTS:
            kept = [getattr(now, fact) for then, now in zip(old, new, strict=True) if getattr(then, fact)]
            if _too_many(lost := sum(not value for value in kept), len(kept), MOST_LOST):
                yield f"{lost:,} of the {len(kept):,} restaurants with `{fact}` in {self.version} lack it."
        closed = [now.closed for then, now in zip(old, new, strict=True) if not then.closed]
        if _too_many(sum(closed), len(closed), MOST_LOST):
            yield f"{sum(closed):,} of the {len(closed):,} restaurants open in {self.version} are now closed."

    def _of_positions(self, old: NDArray[np.float64], new: NDArray[np.float64]) -> Iterator[str]:
        old, new = (each[~np.isnan(old).any(axis=1)] for each in (old, new))
        moved, moved_if_swapped = (
            np.count_nonzero(np.linalg.norm(positions_km(old) - positions_km(each), axis=1) > MOVED_KM)
            for each in (new, new[:, ::-1].copy())
        )
        if _too_many(moved, len(old)):
            cause = " Latitude and longitude look swapped." if moved_if_swapped < moved / 2 else ""
            yield (
                f"{moved:,} of {len(old):,} restaurants have lost their position in {self.version}, "
                f"or lie more than {MOVED_KM:g} km from it.{cause}"
            )

    def _of_ratings(self) -> Iterator[str]:
        old, new = self._shared
        rated = ~np.isnan(old.rating)
        then, now = self.before.scale.centred(old.rating), self.after.scale.centred(new.rating)
        # Neither another `like_from` nor another way to write the same scale is a change.
        changed = np.count_nonzero(rated & (old.rating != new.rating) & ~np.isclose(then, now, atol=0.01))
        if _too_many(changed, np.count_nonzero(rated)):
            yield (
                f"{changed:,} of the {np.count_nonzero(rated):,} ratings that are also in {self.version} "
                "have changed or are now empty."
            )
            return
        added = self.after.scale.centred(np.delete(self.after.reviews.rating, self._match[self._match >= 0]))
        added, now = added[~np.isnan(added)], now[~np.isnan(now)]
        if (
            min(len(added), len(now)) >= FEWEST_NEW
            and abs(is_like(added).mean() - is_like(now).mean()) > LARGEST_SWING
        ):
            yield (
                f"{is_like(added).mean():.0%} of the {len(added):,} new ratings are likes, "
                f"against {is_like(now).mean():.0%} of those that are also in {self.version}."
            )

    def _of_dates(self) -> Iterator[str]:
        days, (old, new) = self.before.reviews.day, self._shared
        if not (dated := np.count_nonzero(~np.isnan(old.day))):
            return
        # Coming back to a restaurant moves a date too, but only past the end of the earlier export.
        returned = (new.day > old.day) & (new.day >= np.nanquantile(days, 0.9))
        redated = np.count_nonzero(~np.isnan(old.day) & ~(abs(new.day - old.day) <= REDATED_DAYS) & ~returned)
        if _too_many(redated, dated):
            yield f"{redated:,} of the {dated:,} dates that are also in {self.version} have changed or gone."
        elif (now := _distinct_days(new.day)) < FEWEST_DAYS <= (then := _distinct_days(old.day)) / 2:
            yield f"Reviews that were of {then:,} different days in {self.version} are now of {now}."
        missing = (self._match < 0) & (days > self.last_day + 1)
        if len(np.unique(self.before.reviews.user[missing])) >= FEWEST_CHANGED:
            yield (
                f"The reviews end on {date_of(self.last_day)}, and {self.version} has {missing.sum():,} "
                f"more, up to {date_of(days[missing].max())}. The export may be an old one."
            )

    def _of_returns(self) -> Iterator[str]:
        """Returns can go missing while every pair keeps its review."""
        old, new = (each.events.day[is_visit(each.events.kind)] for each in (self.before, self.after))
        if len(old) > len(self.before.reviews):
            then = np.count_nonzero(~self._has_aged_out(old, new))
            now = np.count_nonzero(~(new > np.fmax.reduce(old)))
            if _too_many(then - now, then):
                yield f"{then - now:,} of {self.version}'s {then:,} orders, bookings and visits are gone."

    @staticmethod
    def _has_aged_out(old: NDArray[np.float64], new: NDArray[np.float64]) -> Mask:
        """Marks the old days that come before today's. An export of the last year drops the oldest."""
        new = new[~np.isnan(new)]
        aged: Mask = old < (np.quantile(new, 0.01) if len(new) else np.nan)
        return aged if aged.mean() < MOST_LOST else np.zeros(len(aged), bool)

    @cached_property
    def _expected(self) -> Mask:
        """The version's reviews that should still be there."""
        return ~self._has_aged_out(self.before.reviews.day, self.after.reviews.day)

    @cached_property
    def _old_reviews(self) -> Reviews:
        """The version's reviews by today's rows, with -1 for a user or a restaurant that is gone."""
        return renumber(self.before.reviews, self.before, self.after)

    @cached_property
    def _match(self) -> Rows:
        """For each of the version's reviews, today's by the same user of the same restaurant, or -1."""
        old, new = self._old_reviews, self.after.reviews
        rows = pd.Index(new.pair_keys()).get_indexer(pd.Index(old.pair_keys()))
        return np.where((old.user < 0) | (old.restaurant < 0), -1, rows)

    @cached_property
    def _shared(self) -> tuple[Reviews, Reviews]:
        """The reviews that both have: as they were, and as they are."""
        return self.before.reviews[self._match >= 0], self.after.reviews[self._match[self._match >= 0]]


def _too_many(count: Any, among: Any, share: float = MOST_CHANGED) -> bool:
    return bool(count >= FEWEST_CHANGED and count > share * among)


def _distinct_days(days: NDArray[np.float64]) -> int:
    return len(np.unique(days[~np.isnan(days)] // 1))
