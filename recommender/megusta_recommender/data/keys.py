"""The column by which a table refers to restaurants: whether it holds ids or names, and which one to join."""

import pyarrow.compute as pc

from megusta_recommender.data.columns import matching
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.layouts import OF_RESTAURANT, RESTAURANT_NAME


def holds_names(table: Table, keys: Cells) -> bool:
    """Whether the column read as `restaurant_id` holds names. One called `restaurant` may hold either."""
    heading = [table.report.columns["restaurant_id"]]
    if matching(f"{RESTAURANT_NAME} name title", heading):
        return True
    if matching(".*(id|code|key|slug|url|link)", heading) or matching(RESTAURANT_NAME, table.header):
        return False
    if not (table.is_given("restaurant_id") or matching(OF_RESTAURANT, heading)):
        return False
    codes = keys.matching(r"^\S*\d\S*$") & table.kept
    return bool(2 * codes.sum() < table.kept.sum())


def choose_key(listing: Table, reviewed: Cells) -> None:
    """Reads as the restaurants table's `restaurant_id` the column whose values the reviews use."""

    def shared(at: int) -> int:
        ids = listing.cells_at(at).as_ids().texts[1:]
        return int(pc.sum(pc.is_in(ids, reviewed.texts), min_count=0).as_py())

    if listing.is_given("restaurant_id") and "restaurant_id" not in listing.wanted.shared:
        return
    # Row numbers and counts match some ids by accident, so a less likely column has to match far more.
    counts = {
        at: shared(at) for at in (listing.positions["restaurant_id"], *listing.candidates["restaurant_id"])
    }
    key = next(at for at, count in counts.items() if 10 * count >= max(counts.values()))
    listing.choose("restaurant_id", key)
    if counts[key] or not len(listing.lines):
        return
    best = max([key, *listing.unread()], key=shared)
    if 2 * shared(best) > len(listing.loaded[best]) or holds_names(listing, listing.ids("restaurant_id")):
        likely = listing.header[best]
        raise DataError(
            f"{listing.name}: no {listing.header[key]!r} is among the reviews' restaurants. Say which is "
            f"the restaurant_id: {listing.wanted.flag('restaurant_id', likely)} if it is {likely!r}."
        )
