"""Settles what identifies a restaurant: the column that joins two tables, and ids for a chain's branches.

Where a table only names its restaurants, an id is the name and the address, or else the position:
`Chip Lantern @ 3 quay street`. Every restaurant gets one, so that it keeps its id when a second branch opens.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from megusta_recommender.data.agreement import FIRST_ROWS, follows_user
from megusta_recommender.data.columns import alphanumeric, match_columns
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.ids import unaccented
from megusta_recommender.data.layouts import OF_RESTAURANT, RESTAURANT_NAME
from megusta_recommender.data.restaurants import degrees_in
from megusta_recommender.data.values import clean_text

LOCATIONS = (("address",), ("latitude", "longitude"))
SAME_SPOT = 0.0003  # degrees, or about 30 metres


def branch_columns(table: Table, users: Cells, names: Cells, listing: Table | None) -> list[str]:
    """Returns the columns that tell namesakes apart, which both tables must have. Ids need none."""
    if not holds_names(table, names):
        return []
    if "name" not in table.schema.mapping:
        table.candidates.setdefault("name", []).append(table.positions["restaurant_id"])
        table.choose("name", table.positions["restaurant_id"])
    if listing and not holds_names(listing, listing.ids("restaurant_id")):
        return []

    def in_both(column: str) -> bool:
        tables = filter(None, (table, listing))
        return all(column in one.positions and one.sample(one.positions[column]) for one in tables)

    found: list[str] = []
    for columns in (columns for columns in LOCATIONS if all(map(in_both, columns))):
        if _locates_restaurant(table, users, names, columns[0]):
            found += columns
        else:
            for column in columns:
                table.choose(column, None)
    # Two towns may each have a branch at 1 Main Street.
    if "address" in found and in_both("city") and _locates_restaurant(table, users, names, "city"):
        found.append("city")
    return found


def branch_ids(table: Table, names: Cells, columns: list[str]) -> Cells:
    """Returns each row's id. A row without an address joins the only branch that it can belong to."""
    if not columns:
        return names
    every = pd.DataFrame({"name": _texts(names, str)})
    for column in ("address", "city"):
        every[column] = _texts(table.cells(column), _normalise_address) if column in columns else None
    for column in ("latitude", "longitude"):
        every[column] = degrees_in(table, column)[0].round(4) if column in columns else np.nan
    codes = every.groupby(list(every), dropna=False, sort=False).ngroup().to_numpy().astype(np.int32)
    rows = every.drop_duplicates().astype({"address": "str", "city": "str"})
    if "latitude" in columns:
        _merge_near_positions(rows)

    position = rows.latitude.map("{:.4f}".format) + " " + rows.longitude.map("{:.4f}".format)
    rows["position"] = position.where(rows.latitude.abs() + rows.longitude.abs() > 0)  # 0, 0 is unknown
    rows["address"] = _fill_gaps(rows, "address", ["name", "position"])
    city = (", " + _fill_gaps(rows, "city", ["name", "address"])).fillna("")
    rows["location"] = (rows.address + city).fillna(rows.position)
    ids = (rows.name + " @ " + _fill_gaps(rows, "location", ["name"])).fillna(rows.name)
    by = "address" if "address" in columns else "position"
    table.report.meanings["restaurant_id"] = f"a name, with the {by} for its branch"
    return Cells(codes, pa.array([*ids, ""], pa.string())).as_ids()


def to_only_branches(names: Cells, branches: Sequence[Cells]) -> Cells:
    """Gives each bare name the id of its branch, where other tables know of just one."""
    ids = {id_ for cells in branches for id_ in cells.texts.to_pylist()}
    counts = Counter(id_.partition(" @ ")[0] for id_ in ids)
    only = {name: id_ for id_ in ids if counts[name := id_.partition(" @ ")[0]] == 1}
    return Cells(names.codes, pa.array([only.get(name, name) for name in names.texts.to_pylist()])).as_ids()


def _merge_near_positions(rows: pd.DataFrame) -> None:
    """Gives namesakes a few metres apart the southernmost position, as geocoders and phones waver so far."""
    # SciPy takes longer to import than most tables do to read.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    located = rows.dropna(subset=["latitude", "longitude"]).sort_values(["latitude", "longitude"])
    points = np.column_stack([located.name.factorize()[0], located.latitude, located.longitude])
    near = KDTree(points).query_pairs(SAME_SPOT, output_type="ndarray")
    _, spot = connected_components(coo_array((np.ones(len(near)), near.T), shape=(len(points), len(points))))
    rows.update(located[["latitude", "longitude"]].groupby(spot).transform("first"))


def _texts(cells: Cells, spell: Callable[[str], str | None]) -> "pd.Series[str]":
    spelled = pa.array(map(spell, cells.texts.to_pylist()), pa.string())
    return pd.Series(spelled.take(cells.codes), dtype="str")


def _locates_restaurant(table: Table, users: Cells, names: Cells, column: str) -> bool:
    """Tells a restaurant's address from a delivery address, which follows its user between restaurants."""
    at = table.positions[column]
    if table.is_mapped(column) or re.match(OF_RESTAURANT, alphanumeric(table.header[at])):
        return True
    cells = table.cells_at(at, FIRST_ROWS)
    is_users, of_name = follows_user(users, names, cells, table.kept)
    names_repeat = not is_users and of_name.pairs >= max(100, 4 * of_name.groups)
    if names_repeat and len(cells.texts) > 0.9 * len(cells.codes):  # such as where the user's phone was
        raise table.question(column, at, "leaves it out", "Hardly two rows of a restaurant share it. ")
    return not is_users


def _fill_gaps(rows: pd.DataFrame, column: str, keys: list[str]) -> "pd.Series[str]":
    """Returns the column, with each gap filled if the rows that share its keys have just one value."""
    groups = rows.groupby(keys)[column]
    only = groups.transform("first").where(groups.transform("nunique") == 1)
    return rows[column].fillna(only).astype("str")


def _normalise_address(address: str) -> str | None:
    """Drops case, accents and punctuation, which make no difference to an address."""
    letters = unicodedata.normalize("NFC", unaccented(clean_text(address) or ""))
    return re.sub(r"[\W_]+", " ", letters).strip() or None


def holds_names(table: Table, keys: Cells) -> bool:
    """Tells whether `restaurant_id` holds names. A column called `restaurant` may hold names or ids."""
    heading = [table.report.columns["restaurant_id"]]
    if match_columns(f"{RESTAURANT_NAME} name title", heading):
        return True
    could_be_names = table.is_mapped("restaurant_id") or match_columns(OF_RESTAURANT, heading)
    names_elsewhere = match_columns(RESTAURANT_NAME, table.header)
    if not could_be_names or names_elsewhere or match_columns(".*(id|code|key|slug|url|link)", heading):
        return False
    codes = keys.matches(r"^\S*\d\S*$") & table.kept
    return bool(2 * codes.sum() < table.kept.sum())


def choose_key(listing: Table, reviewed: Cells) -> None:
    """Reads as the restaurants table's `restaurant_id` the column whose values the reviews use."""

    def shared(at: int) -> int:
        ids = listing.cells_at(at).as_ids().texts[1:]
        return int(pc.sum(pc.is_in(ids, reviewed.texts), min_count=0).as_py())

    if listing.is_mapped("restaurant_id") and "restaurant_id" not in listing.schema.shared:
        return
    # Row numbers and counts match some ids by accident, so a less likely column has to match far more.
    columns = listing.positions["restaurant_id"], *listing.candidates["restaurant_id"]
    counts = {at: shared(at) for at in columns}
    key = next(at for at, count in counts.items() if 10 * count >= max(counts.values()))
    listing.choose("restaurant_id", key)
    if counts[key] or not len(listing.lines):
        return
    best = max([key, *listing.unread()], key=shared)
    if 2 * shared(best) > len(listing.arrays[best]) or holds_names(listing, listing.ids("restaurant_id")):
        likely = listing.header[best]
        raise DataError(
            f"{listing.name}: no {listing.header[key]!r} is among the reviews' restaurants. Say which is "
            f"the restaurant_id: {listing.schema.flag('restaurant_id', likely)} if it is {likely!r}."
        )
