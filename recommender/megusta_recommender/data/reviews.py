"""Reads the reviews table into events, and finds those that count as reviews."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Events, RatingScale, Restaurant, ReviewTexts
from megusta_recommender.data.dates import choose_date, read_times
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.flat import facts_in_reviews
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.precedence import is_superseded
from megusta_recommender.data.rating_column import choose_rating
from megusta_recommender.data.ratings import read_ratings
from megusta_recommender.data.restaurant_ids import branch_columns, branch_ids, choose_key
from megusta_recommender.data.review_texts import read_texts, take_texts

_LARGE_ODD = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class ReviewRows:
    """Holds the reviews table as it was read, before its ids become row numbers."""

    table: Table
    users: Cells  # of every row
    restaurants: Cells
    events: Events  # by user, restaurant and row, as codes of the cells above
    reviews: Events  # those that count; the same object if all do
    scale: RatingScale
    facts: dict[str, Restaurant]  # what the rows say of their restaurants
    branches_by: list[str]  # the columns that tell namesakes apart, where there are no ids
    texts: ReviewTexts

    def authors(self, review_ids: set[str]) -> dict[tuple[str, str], str]:
        """Returns the author of each of these reviews, superseded or not, by restaurant and review id."""
        if not review_ids:
            return {}
        ids = self.table.ids("review_id")
        is_wanted = pc.is_in(ids.texts, pa.array(review_ids)).to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(ids.by_row(is_wanted) & (self.users.codes > 0))
        restaurant, review, user = (cells[rows].to_list() for cells in (self.restaurants, ids, self.users))
        return dict(zip(zip(restaurant, review, strict=True), user, strict=True))


def read_reviews(table: Table, options: ReadOptions, listing: Table | None) -> ReviewRows:
    """Reads the table. `listing` is the restaurants table, whose ids and branches must agree with it."""
    with ThreadPoolExecutor(1) as pool:
        numbering = pool.submit(table.ids, "user_id")  # takes as long as all the other columns
        names = table.ids("restaurant_id")
        table.require("restaurant_id", names)
        choose_date(table)
        day, offset = read_times(table, options.day_first)
        users = numbering.result()
    table.require("user_id", users)
    if not table.kept.any():
        raise DataError(
            f"{table.name} has no reviews" + "".join(f"; skipped {why}" for why in table.report.skipped) + "."
        )
    for column, ids in (("user_id", users), ("restaurant_id", names)):
        table.note(ids.matches("^(NULL|null|None|NaN|nan)$"), f"a {column} that may mean nobody", column)

    if listing:
        choose_key(listing, names)
    branches_by = branch_columns(table, users, names, listing)
    restaurants = branch_ids(table, names, branches_by)
    choose_rating(table, users, restaurants, options)
    rating, scale = read_ratings(table, options)
    chunks = take_texts(table)
    facts = facts_in_reviews(table, users, restaurants, day, branches_by)

    events = replace(Events.untyped(users.codes, restaurants.codes, rating, day), utc_offset=offset)
    del rating, day  # so that sorting frees them
    rows = _sorted_by_pair(events, np.flatnonzero(table.kept), len(restaurants.texts))
    reviews = events = events[rows]
    if (repeated := _in_repeated_pair(events)).any():
        repeats, superseded, sent_again = events[repeated], repeated.copy(), repeated.copy()
        superseded[repeated], sent_again[repeated] = is_superseded(repeats), is_sent_again(repeats)
        skipped = np.zeros_like(table.kept)
        skipped[rows[superseded]] = True
        table.skip(skipped, "the same user and restaurant again, where the latest rating counts")
        reviews, events = events[~superseded], events[~sent_again] if sent_again.any() else events
        rows = rows[~superseded]
    texts = ReviewTexts()
    if chunks:
        written = read_texts(chunks, table.kept)[rows]
        texts = ReviewTexts(written.tolist(), reviews.user, reviews.restaurant)[written != ""]
    return ReviewRows(table, users, restaurants, events, reviews, scale, facts, branches_by, texts)


def is_sent_again(events: Events) -> NDArray[np.bool_]:
    """Marks each dated event that a later row equals, so that an event given twice counts once."""
    pairs = events.pair_keys()
    # Sorting a hash is far quicker than comparing three columns, and leaves few rows to compare.
    hashes = pairs * _LARGE_ODD + events.day.view(np.int64)
    ordered = np.sort(hashes[dated := ~np.isnan(events.day)])
    rows = dated & pd.Index(hashes).isin(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = pd.DataFrame({"pair": pairs[rows], "day": events.day[rows], "rating": events.rating[rows]})
    rows[rows] = suspects.duplicated(keep="last").to_numpy()
    return np.asarray(rows)


def _in_repeated_pair(events: Events) -> NDArray[np.bool_]:
    """Marks the events, sorted by pair, whose pair has another. Most have none, and need no more work."""
    as_next = (events.user[:-1] == events.user[1:]) & (events.restaurant[:-1] == events.restaurant[1:])
    return np.asarray(np.append(as_next, False) | np.append(False, as_next))


def _sorted_by_pair(events: Events, rows: NDArray[np.int64], restaurants: int) -> NDArray[np.int64]:
    """Orders `rows` by user, restaurant and row.

    Sorting all three as one number is several times quicker than a stable argsort. That takes a denser key
    than `pair_keys`, which leaves no bits for the row.
    """
    keys = np.ravel_multi_index((events.user[rows], events.restaurant[rows]), (2**31, restaurants))
    bits = int(rows[-1]).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        return rows[np.argsort(keys, kind="stable")]
    keys <<= bits
    keys |= rows
    keys.sort()
    return keys & ((1 << bits) - 1)
