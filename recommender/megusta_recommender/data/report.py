"""Reports what was read, how it was understood, and what was set aside."""

from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np

from megusta_recommender.data.dataset import KINDS, REVIEW, Dataset, is_like, is_visit


class Remark(msgspec.Struct, frozen=True):
    """Says one thing about some rows of a table."""

    count: int
    what: str
    first: str  # where to find the first case

    def __str__(self) -> str:
        return f"{self.count:,}: {self.what} ({'first at ' if self.count > 1 else ''}{self.first})"


class TableReport(msgspec.Struct):
    """Says how one table, or one folder of photos, was read."""

    name: str
    rows: int  # those used and those skipped
    columns: dict[str, str] = {}  # our name to theirs
    unread: list[str] = []
    meanings: dict[str, str] = {}  # our name to how its values were understood
    skipped: list[Remark] = []
    notes: list[Remark] = []  # on rows that were used

    def lines(self) -> list[str]:
        columns = [
            (ours if ours == theirs else f"{theirs!r} as {ours}")
            + (f" ({self.meanings[ours]})" if ours in self.meanings else "")
            for ours, theirs in self.columns.items()
        ]
        return [
            f"{self.name}: {pluralise(self.rows, 'row' if columns else 'file')}",
            *([f"  read {', '.join(columns)}"] if columns else []),
            *([f"  not read: {', '.join(map(repr, self.unread))}"] if self.unread else []),
            *(f"  skipped {remark}" for remark in self.skipped),
            *(f"  kept {remark}" for remark in self.notes),
        ]


class ReadReport(msgspec.Struct, frozen=True):
    """Holds the totals and the reports on each table that `megusta check` prints."""

    events: int  # of every kind, however often a user came to a restaurant
    kinds: dict[str, int]  # the events of each kind that has any
    returns: int  # the visits, orders and bookings that are not a user's first at their restaurant
    reviews: int  # one for each user and restaurant, visits included
    visits: int  # of those, the ones without a rating
    likes: int
    users: int
    restaurants: int
    closed: int  # of those, the ones that are in no list
    photos: int
    tables: list[TableReport]

    @classmethod
    def of(cls, dataset: Dataset, tables: list[TableReport]) -> Self:
        """Counts what a data set holds. Its events are sorted by pair, as the reader gives them."""
        events, ratings = dataset.events, dataset.reviews.rating
        counts = {name: int(np.count_nonzero(events.kind == kind)) for kind, name in enumerate(KINDS)}
        visits = is_visit(events.kind) & (events.kind != REVIEW)
        user, restaurant = events.user[visits], events.restaurant[visits]
        return cls(
            events=len(events),
            kinds={name: count for name, count in counts.items() if count},
            returns=int(np.count_nonzero((user[1:] == user[:-1]) & (restaurant[1:] == restaurant[:-1]))),
            reviews=len(ratings),
            visits=int(np.count_nonzero(np.isnan(ratings))),
            likes=int(np.count_nonzero(is_like(dataset.scale.centred(ratings)))),
            users=len(dataset.user_ids),
            restaurants=len(dataset.restaurants),
            closed=sum(restaurant.closed for restaurant in dataset.restaurants),
            photos=len(dataset.photos),
            tables=tables,
        )

    def lines(self) -> list[str]:
        rated = self.reviews - self.visits
        kinds = [f"{pluralise(rated, 'review')} ({self.likes / rated:.0%} likes)"] if rated else []
        kinds += [f"{pluralise(self.visits, 'visit')} without a rating"] if self.visits else []
        closed = f" ({self.closed:,} closed, and in no list)" if self.closed else ""
        return [
            *(line for table in self.tables for line in table.lines()),
            *self._event_lines(),
            f"{' and '.join(kinds)} by {pluralise(self.users, 'user')}; "
            f"{pluralise(self.restaurants, 'restaurant')}{closed}; {pluralise(self.photos, 'photo')}",
            *([] if rated else ["With no ratings there is no like score: visits train the ranking alone."]),
        ]

    def _event_lines(self) -> list[str]:
        """Returns the line on the kinds of event, unless the line on reviews says it all."""
        if self.events == self.reviews and self.kinds.keys() <= {"review", "visit"}:
            return []
        counts = [
            pluralise(count, name.replace("dismiss", "dismissal")) for name, count in self.kinds.items()
        ]
        visits = {name: self.kinds[name] for name in ("visit", "order", "booking") if name in self.kinds}
        share = (
            f"; {self.returns / sum(visits.values()):.0%} of the {'s and '.join(visits)}s are returns"
            if visits
            else ""
        )
        return [
            f"{pluralise(self.events, 'event')}: {', '.join(counts)}{share}",
            "Counting each user and restaurant once:",
        ]


def pluralise(count: int, noun: str) -> str:
    """Returns a count with its noun, as in "1 review" or "1,200 reviews"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_names(names: Iterable[str], most: int = 20) -> str:
    """Quotes the first `most` names for a message, and says how many more there are."""
    quoted = [repr(name.strip()[:40]) for name in names if name.strip()]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
