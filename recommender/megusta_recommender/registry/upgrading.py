"""Migrates a version of format 3, which release 0.1.0 wrote. Its store must have been migrated first.

A padded id can only have come from the live store, which now holds its reviews and photos under the trimmed
id, as changes later than any version. So here they are taken out, and not merged a second time.
"""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import unit
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.facets import Facets
from megusta_recommender.core.texts import Ids, Texts
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.ranking.dislikes import DISLIKE_COST
from megusta_recommender.registry.photo_table import PhotoColumns
from megusta_recommender.registry.rewriting import replace_arrays, write_without
from megusta_recommender.registry.version import (
    CATALOGUE,
    FORMAT,
    UNREADABLE,
    Source,
    Version,
    write_manifest,
    write_sources,
)
from megusta_recommender.store import queries
from megusta_recommender.store.migrating import KnownIds, is_padded
from megusta_recommender.store.store import Store
from megusta_recommender.store.user_keys import plain_hash

# Applied in order, where the file or the folder is there.
RENAMED = [
    ("model/signals", "model/features"),
    ("model/words", "model/text_projection"),
    ("model/look", "model/photo_projection"),
    ("model/ranker", "model/likes"),
    ("model/shown", "model/photo_conditioned"),
    ("model/features/expected_grade.npy", "model/features/expected_rating.npy"),
    ("model/features/catalogue/look.npy", "model/features/catalogue/photo_features.npy"),
    ("model/features/catalogue/words.npy", "model/features/catalogue/text_features.npy"),
    ("model/features/taste/shrink.npy", "model/features/taste/inverse_norm.npy"),
    ("model/features/distance/bustle.npy", "model/features/distance/density.npy"),
    *(
        (f"model/{name}/places.npy", f"model/{name}/restaurants.npy")
        for name in ("likes", "relevance", "photo_conditioned")
    ),
    ("reviews/place.npy", "reviews/restaurant.npy"),
    ("photos/columns/place.npy", "photos/columns/restaurant.npy"),
    ("photos/columns/look.npy", "photos/columns/photo_features.npy"),
]


def ids_in(versions: Iterable[Version]) -> KnownIds:
    """Returns every user and restaurant id that the versions hold, for the store's migration."""
    users, restaurants, change = set[str](), set[str](), 0
    for version in versions:
        change = max(change, version.change)
        with suppress(*UNREADABLE):
            users.update(version.user_ids)
            restaurants.update(version.restaurant_ids)
    return KnownIds(users, restaurants, change)


def sources_of(versions: Sequence[Version], store: Store) -> dict[str, Source]:
    """Returns what DATA said of the restaurants that were put or deleted, which format 3 did not keep.

    Any version that took in changes may hold an earlier put in place of DATA's row. So that row is known only
    where all versions from before the last put agree with one that took in none.
    """
    with store.reading() as connection:
        changes = queries.catalogue(connection, 0)
    sources = {each.restaurant_id: Source() for each in changes.tombstones if each.deletes_restaurant}
    for edits in changes.restaurants:
        sources[edits.restaurant_id] = Source()
        earlier = [version for version in versions if version.change < min(edits.changes.values())]
        with suppress(*UNREADABLE):
            rows = {version.source(edits.restaurant_id).row for version in earlier}
            if len(rows) == 1 and any(version.change == 0 for version in earlier):
                sources[edits.restaurant_id] = Source(rows.pop(), list(edits.changes))
    return sources


def write_upgraded(_: Version, draft: Path, store: Store, sources: dict[str, Source]) -> None:
    """Rewrites `draft`, a copy of the version, in the current format."""
    _update_layout(draft)
    (version := Version(draft)).open_personal_parts()
    user_ids, columns = list(version.user_ids), version.photo_table.columns
    restaurants = _trim_ids([version.restaurant(row) for row in range(len(version.restaurant_ids))])
    padded = np.array(list(map(is_padded, version.restaurant_ids)), bool)
    duplicates = np.array([is_padded(restaurant.restaurant_id) for restaurant in restaurants], bool)
    owners = np.array([plain_hash(user_id).hex() for user_id in user_ids if is_padded(user_id)], "S32")
    write_without(
        version,
        draft,
        users=np.array(list(map(is_padded, user_ids)), bool),
        photos=np.isin(columns.owner, owners) | padded[columns.restaurant],
        reviews=duplicates[version.reviews.restaurant],
    )

    columns = PhotoColumns.load(draft / "photos" / "columns")
    keys = [store.user_key.from_hash(bytes.fromhex(old)) if old else "" for old in columns.owner.astype(str)]
    replace_arrays(replace(columns, owner=np.array(keys, "S32")), draft / "photos" / "columns")
    replace_arrays(Ids.of([each.restaurant_id.encode() for each in restaurants]), draft / "restaurant_ids")
    replace_arrays(Texts.of(list(map(msgspec.json.encode, restaurants))), draft / "restaurants")
    replace_arrays(Facets.of(restaurants), draft / "facets")
    catalogue = Catalogue.load(draft / CATALOGUE)
    cities = Catalogue.of(restaurants, version.model.text_projection, catalogue.photo_features).city
    replace_arrays(replace(catalogue, city=cities), draft / CATALOGUE)

    write_sources(draft, sources if version.change else {})
    write_manifest(draft, msgspec.structs.replace(version.manifest, format=FORMAT))


def _update_layout(draft: Path) -> None:
    """Renames the arrays, and gives retrieval and `similar` their own copies of those that they shared."""
    for old, new in RENAMED:
        if (draft / old).exists():
            (draft / old).rename(draft / new)
    model, photos = draft / "model", draft / "photos" / "columns"
    np.save(photos / "is_document.npy", np.zeros(len(np.load(photos / "digest.npy", mmap_mode="r")), bool))

    def load(name: str) -> NDArray[Any]:
        return np.asarray(np.load(model / f"{name}.npy"))

    members, popularity = load("shortlist/members"), load("features/popularity/table")
    likes = np.exp(popularity[:, 2])
    arrays = {
        "features/unreviewed": popularity[:, 0],
        "features/popularity/table": popularity[:, 1:],
        "similarity/factors": unit(load("features/taste/factors")[:, 1:]),
        "similarity/region": load("features/taste/region"),
        "retriever/recently_added/trained": np.array([len(members)]),
        "retriever/look_alikes/nearest": load("shortlist/look_alikes"),
        "retriever/nearby/likes": likes,
        "usual_shares/share": likes / likes.sum(),
        "retriever/popular/order": load("shortlist/popular"),
        "retriever/collaborative/like_share": load("shortlist/share"),
        "retriever/collaborative/position": members.argsort().astype(np.int32),
        "retriever/collaborative/linked": load("features/neighbours/linked"),
        "retriever/collaborative/link_weights": load("features/neighbours/weights")[..., 0],
    } | {
        f"retriever/collaborative/{name}": load(f"shortlist/{name}")
        for name in ("members", "starts", "factors")
    }
    for name, array in arrays.items():
        (file := model / f"{name}.npy").unlink(missing_ok=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, np.ascontiguousarray(array))
    shutil.rmtree(model / "shortlist")
    summary = json.loads((file := model / "model.json").read_bytes())
    summary["photo_calibration"], summary["dislike_cost"] = summary.pop("shown"), DISLIKE_COST
    summary["sources"] = [
        "own",
        "rising",
        "recently_added",
        "look_alikes",
        "nearby",
        "collaborative",
        "popular",
    ]
    summary["nearness"] = {}
    file.unlink()
    file.write_text(json.dumps(summary))


def _trim_ids(restaurants: list[Restaurant]) -> list[Restaurant]:
    """Trims padded ids. A duplicate must keep its row, so it is closed and keeps its unusable id."""
    taken, trimmed = {"", *(restaurant.restaurant_id for restaurant in restaurants)}, []
    for restaurant in restaurants:
        if is_padded(restaurant.restaurant_id):
            restaurant_id = normalised_id(restaurant.restaurant_id)
            changed = {"closed": True} if restaurant_id in taken else {"restaurant_id": restaurant_id}
            restaurant = msgspec.structs.replace(restaurant, **changed)
            taken.add(restaurant_id)
        trimmed.append(restaurant)
    return trimmed
