"""The reviews table, cut to the one review that counts for each user and restaurant."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.branches import branch_columns, branch_ids
from megusta_recommender.data.dataset import RatingScale, Restaurant, Reviews
from megusta_recommender.data.dates import LAST_DAY, choose_date, read_days
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.flat import facts_in_reviews
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.keys import choose_key
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.rating_column import choose_rating
from megusta_recommender.data.ratings import read_ratings


@dataclass(frozen=True)
class ReviewRows:
    table: Table
    users: Cells  # of every row
    restaurants: Cells
    reviews: Reviews  # those that count, by user and then restaurant, as codes of the cells above
    scale: RatingScale
    facts: dict[str, Restaurant]  # what the rows say of their restaurants
    branches_by: list[str]  # the columns that tell namesakes apart, where there are no ids

    def authors(self, review_ids: set[str]) -> dict[tuple[str, str], str]:
        """Who wrote each of these reviews, by restaurant and review id. Superseded reviews are found too."""
        if not review_ids:
            return {}
        ids = self.table.ids("review_id")
        asked = pc.is_in(ids.texts, pa.array(review_ids)).to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(ids.by_row(asked) & (self.users.codes > 0))
        restaurant, review, user = (cells[rows].to_list() for cells in (self.restaurants, ids, self.users))
        return dict(zip(zip(restaurant, review, strict=True), user, strict=True))


def read_reviews(table: Table, options: ReadOptions, listing: Table | None) -> ReviewRows:
    """`listing` is the restaurants table, whose ids and branches have to agree with the reviews'."""
    with ThreadPoolExecutor(1) as pool:
        numbering = pool.submit(table.ids, "user_id")  # takes as long as all the other columns
        names = table.ids("restaurant_id")
        table.require("restaurant_id", names)
        choose_date(table)
        day = read_days(table, options.day_first)
        users = numbering.result()
    table.require("user_id", users)
    if not table.kept.any():
        raise DataError(
            f"{table.name} has no reviews" + "".join(f"; skipped {one}" for one in table.report.skipped) + "."
        )
    for column, ids in (("user_id", users), ("restaurant_id", names)):
        table.note(ids.matching("^(NULL|null|None|NaN|nan)$"), f"a {column} that may mean nobody", column)

    if listing:
        choose_key(listing, names)
    branches_by = branch_columns(table, users, names, listing)
    restaurants = branch_ids(table, names, branches_by)
    if "address" not in branches_by:
        table.choose("address", None)
    choose_rating(table, users, restaurants, options)
    rating, scale = read_ratings(table, options)
    facts = facts_in_reviews(table, users, restaurants, day)

    every = Reviews(users.codes, restaurants.codes, rating, day)
    rows = _counting(every, np.flatnonzero(table.kept), len(restaurants.texts))
    superseded = table.kept.copy()
    superseded[rows] = False
    table.skip(superseded, "the same user and restaurant again, where the latest rating counts")
    return ReviewRows(table, users, restaurants, every[rows], scale, facts, branches_by)


def _counting(reviews: Reviews, rows: NDArray[np.int64], restaurants: int) -> NDArray[np.int64]:
    """One row for each pair: a rating beats a bare visit, then the later date wins, then the later row."""
    pairs = reviews.user[rows].astype(np.int64)
    pairs *= restaurants
    pairs += reviews.restaurant[rows]
    pairs, rows = _sorted_together(pairs, rows)
    again = pairs[1:] == pairs[:-1]
    contested = np.flatnonzero(np.append(again, False) | np.append(False, again))
    if not len(contested):
        return rows
    rivals = rows[contested]
    merit = np.nan_to_num(reviews.day[rivals], nan=-1) + 2 * LAST_DAY * ~np.isnan(reviews.rating[rivals])
    starts = np.flatnonzero(np.diff(pairs[contested], prepend=-1))
    best = np.repeat(np.maximum.reduceat(merit, starts), np.diff(starts, append=len(merit)))
    counts = np.ones(len(rows), bool)
    counts[contested] = False
    counts[np.maximum.reduceat(np.where(merit == best, contested, -1), starts)] = True
    return rows[counts]


def _sorted_together(
    keys: NDArray[np.int64], rows: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """By key, then row. Sorting both as one number is several times quicker than a stable argsort."""
    bits = int(rows[-1]).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], rows[order]
    keys <<= bits
    keys |= rows
    keys.sort()
    return keys >> bits, keys & ((1 << bits) - 1)
