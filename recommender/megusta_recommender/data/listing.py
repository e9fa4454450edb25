"""Joins the restaurants table to the reviews."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.event_tables import EventTable
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.layouts import FACTS
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.report import Remark, TableReport
from megusta_recommender.data.restaurant_ids import branch_ids
from megusta_recommender.data.restaurants import read_restaurants
from megusta_recommender.data.reviews import JoinedEvents


def share_mapping(tables: Sequence[Table], listing: Table | None, options: ReadOptions) -> None:
    """Checks that some table has the column of a mapping that may be meant for any, such as `name=X`."""
    first = tables[0]
    for ours, theirs in options.columns.items():
        if not theirs or ours not in first.schema.aliases:
            continue
        is_shared = ours in first.schema.shared
        if listing and is_shared and listing.is_mapped(ours):
            # Without headers, both tables have a column of that number.
            if ours in FACTS and ours in listing.schema.shared and listing.schema.headerless:
                first.choose(ours, None)
        elif any(one.is_mapped(ours) or one.schema.mapping.get(ours) == "" for one in tables):
            continue
        elif not is_shared:
            raise replace(first.schema, mapping={ours: theirs}).missing(ours, first.header, first.name)
        elif first.report.columns.get(ours) == ours:
            continue
        elif listing:
            table = listing if ours in FACTS else first
            raise table.schema.missing(ours, table.header, table.name)
        else:  # no error, since a held-out file is read with the same options and without the restaurants
            first.note(first.kept, f"without a column {theirs!r} to read as {ours}")


def read_listing(table: Table, parts: Sequence[EventTable]) -> dict[str, Restaurant]:
    """Reads the restaurants table, and notes the events at restaurants that it lacks."""
    ids = table.ids("restaurant_id")
    table.require("restaurant_id", ids)
    branches_by = next((part.branches_by for part in parts if part.branches_by), [])
    listed = read_restaurants(table, branch_ids(table, ids, branches_by))
    for part in parts:
        unlisted = np.array([id_ not in listed for id_ in part.restaurants.texts.to_pylist()])
        why = f"of a restaurant not in {table.name}"
        part.table.note(part.restaurants.by_row(unlisted), why, "restaurant_id")
    return listed


def unlisted_as_closed(
    rows: JoinedEvents, photographed: list[str], listed: dict[str, Restaurant], report: TableReport
) -> dict[str, Restaurant]:
    """Returns, as closed, the restaurants that are missing from a table which lists most of the others."""
    reviewed = rows.restaurant_ids.take(np.flatnonzero(np.bincount(rows.events.restaurant))).to_pylist()
    mentioned = {*reviewed, *photographed}
    missing = sorted(mentioned - listed.keys())
    if not 0 < 2 * len(missing) < len(mentioned):
        return {}
    why = "as closed, being reviewed or photographed but missing from this table"
    report.notes.append(Remark(len(missing), why, f"restaurant_id {missing[0]!r}"))
    return {id_: Restaurant(id_, closed=True) for id_ in missing}


def merge_facts(listed: dict[str, Restaurant], facts: dict[str, Restaurant]) -> dict[str, Restaurant]:
    """Fills the restaurants table's gaps from the reviews' rows, which do not overrule it on `closed`."""
    restaurants = facts | listed
    for id_ in listed.keys() & facts.keys():
        fields = msgspec.structs.asdict(listed[id_])
        given = {name: value for name, value in fields.items() if value not in (None, ())}
        restaurants[id_] = msgspec.structs.replace(facts[id_], **given)
    return restaurants
