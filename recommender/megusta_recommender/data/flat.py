"""Reads restaurants from the reviews' own rows, as in an export that is one flat table."""

import re
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_recommender.data.agreement import FIRST_ROWS, agreement, follows_user
from megusta_recommender.data.closures import COLUMNS, closed_rows, says_closed
from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.dates import LAST_DAY
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.layouts import FACTS, OF_RESTAURANT
from megusta_recommender.data.restaurants import read_restaurants

FEWEST_PAIRS = 5  # of reviews of one restaurant, before their disagreeing counts against a column
# In a table of orders or bookings, these say how the order stands, or whether the user is active.
AMBIGUOUS_STATUS = re.compile("status|state|open|(is)?active|closed(at|date)|dateclosed|ishidden")


def facts_in_reviews(
    table: Table, users: Cells, restaurants: Cells, day: NDArray[np.float64], branches_by: list[str]
) -> dict[str, Restaurant]:
    """Reads each restaurant from its fullest row, and of those the latest."""
    for ours in FACTS.keys() & table.positions.keys():
        if not table.is_mapped(ours) and not (ours == "address" and ours in branches_by):
            table.choose_first(ours, partial(_describes_restaurant, table, users, restaurants, ours))
    facts = [ours for ours in FACTS if ours in table.positions]
    if not facts:
        return {}
    # A status is often empty while the restaurant is open, so it does not make a row fuller.
    filled = sum(~table.cells(ours).equals("") for ours in facts if ours not in COLUMNS)
    merit = pd.Series(filled * 2 * LAST_DAY + np.nan_to_num(day, nan=-1))[table.kept][::-1]
    rows = np.sort(merit.groupby(restaurants.codes[merit.index]).idxmax().to_numpy())
    part = table.subset(rows)
    part.candidates = {ours: [at] for ours, at in table.positions.items()}  # the others are ruled out
    found = read_restaurants(part, restaurants[rows])
    table.positions = part.positions
    return found


def _describes_restaurant(table: Table, users: Cells, restaurants: Cells, ours: str, at: int) -> bool:
    """Tells whether a column is about the restaurant, and not about the user or the review."""
    name = alphanumeric(table.header[at])
    if not table.sample(at) or at == table.positions["user_id"]:
        return False
    if re.match(OF_RESTAURANT, name) or at == table.positions["restaurant_id"]:
        return True
    if AMBIGUOUS_STATUS.fullmatch(name):
        return any(map(says_closed, table.cells_at(at).texts.to_pylist()))
    if ours in COLUMNS and name not in ("closed", "isclosed"):
        return True
    cells = table.cells_at(at, FIRST_ROWS)
    if ours in COLUMNS:  # a bill or a ticket is closed too, as nearly all are by the time of an export
        closed, _ = closed_rows(cells, ours)
        kappa = agreement(restaurants, users, closed.astype(int), table.kept[: len(closed)]).kappa
        return bool(closed.mean() < 0.75 if np.isnan(kappa) else kappa > 0.5)
    is_users, within = follows_user(users, restaurants, cells, table.kept)
    # People do keep to one city or cuisine, so that alone shows nothing.
    if is_users and (within.pairs or ours in ("name", "latitude", "longitude")):
        return False
    if ours == "name" and not within.pairs:  # as often the reviewer's or the review's, but not on a map
        return name == "title" and "latitude" in table.candidates
    if ours in ("address", "description"):  # which may be a customer's home, or what they ordered
        return within.pairs >= FEWEST_PAIRS and within.share > 0.9
    return within.share > 0.5 or (ours != "name" and within.pairs < FEWEST_PAIRS)
