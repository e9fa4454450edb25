"""Migrates a version of format 3, which release 0.1.0 wrote. Its store must have been migrated first.

A padded id can only have come from the live store, which now holds its reviews and photos under the trimmed
id, as changes later than any version. So here they are taken out, and not merged a second time.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.rewriting import save_anew, write_without
from megusta_recommender.store import queries
from megusta_recommender.store.rekeying import KnownIds, is_padded
from megusta_recommender.store.store import Store
from megusta_recommender.store.user_keys import plain_hash
from megusta_recommender.tables.facets import Facets
from megusta_recommender.tables.gallery import PhotoColumns
from megusta_recommender.tables.texts import Ids, Texts
from megusta_recommender.version import (
    CATALOGUE,
    FORMAT,
    UNREADABLE,
    Source,
    Version,
    write_manifest,
    write_sources,
)


def ids_in(versions: Iterable[Version]) -> KnownIds:
    users, restaurants, change = set[str](), set[str](), 0
    for version in versions:
        change = max(change, version.change)
        with suppress(*UNREADABLE):
            users.update(version.user_ids)
            restaurants.update(version.place_ids)
    return KnownIds(users, restaurants, change)


def sources_of(versions: Sequence[Version], store: Store) -> dict[str, Source]:
    """Returns what DATA said of the restaurants that were put or deleted, which format 3 did not keep.

    Any version that took in changes may hold an earlier put in place of DATA's row. So that row is known only
    where all versions from before the last put agree with one that took in none.
    """
    with store.reading() as connection:
        changes = queries.catalogue(connection, 0)
    sources = {each.restaurant_id: Source() for each in changes.tombstones if each.is_of_restaurant}
    for edits in changes.restaurants:
        sources[edits.restaurant_id] = Source()
        earlier = [version for version in versions if version.change < min(edits.changes.values())]
        with suppress(*UNREADABLE):
            rows = {version.source(edits.restaurant_id).row for version in earlier}
            if len(rows) == 1 and any(version.change == 0 for version in earlier):
                sources[edits.restaurant_id] = Source(rows.pop(), list(edits.changes))
    return sources


def write_upgraded(version: Version, draft: Path, store: Store, sources: dict[str, Source]) -> None:
    """Changes `draft`, a copy of the version."""
    user_ids, columns = list(version.user_ids), version.gallery.columns
    restaurants = _trimmed([version.restaurant(row) for row in range(len(version.place_ids))])
    padded = np.array(list(map(is_padded, version.place_ids)), bool)
    duplicates = np.array([is_padded(restaurant.restaurant_id) for restaurant in restaurants], bool)
    owners = np.array([plain_hash(user_id).hex() for user_id in user_ids if is_padded(user_id)], "S32")
    write_without(
        version,
        draft,
        users=np.array(list(map(is_padded, user_ids)), bool),
        photos=np.isin(columns.owner, owners) | padded[columns.place],
        reviews=duplicates[version.reviews.place],
    )

    columns = PhotoColumns.load(draft / "photos" / "columns")
    keys = [store.user_key.of_hash(bytes.fromhex(old)) if old else "" for old in columns.owner.astype(str)]
    save_anew(replace(columns, owner=np.array(keys, "S32")), draft / "photos" / "columns")
    save_anew(Ids.of([each.restaurant_id.encode() for each in restaurants]), draft / "restaurant_ids")
    save_anew(Texts.of(list(map(msgspec.json.encode, restaurants))), draft / "restaurants")
    save_anew(Facets.of(restaurants), draft / "facets")
    catalogue = Catalogue.load(draft / CATALOGUE)
    cities = Catalogue.of(restaurants, version.model.words, catalogue.look).city
    save_anew(replace(catalogue, city=cities), draft / CATALOGUE)

    write_sources(draft, sources if version.change else {})
    write_manifest(draft, msgspec.structs.replace(version.manifest, format=FORMAT))


def _trimmed(restaurants: list[Restaurant]) -> list[Restaurant]:
    """A duplicate must keep its row in the model. It is closed, and keeps an id that no request can name."""
    taken, trimmed = {"", *(restaurant.restaurant_id for restaurant in restaurants)}, []
    for restaurant in restaurants:
        if is_padded(restaurant.restaurant_id):
            restaurant_id = normalised_id(restaurant.restaurant_id)
            changed = {"closed": True} if restaurant_id in taken else {"restaurant_id": restaurant_id}
            restaurant = msgspec.structs.replace(restaurant, **changed)
            taken.add(restaurant_id)
        trimmed.append(restaurant)
    return trimmed
