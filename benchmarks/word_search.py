"""Measures search by words: NDCG@10 on a set's queries, and a new query's time among 100,000 restaurants.

A set is a DATA folder with a queries.csv, which pairs each `query` with the `category` that makes a result
right. The categories are taken out before training, so only names and photos can find a restaurant.
"""

import hashlib
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec import structs

import megusta
from benchmarks import homes
from benchmarks.generated import blends
from benchmarks.table import GOAL, Row
from megusta_embeddings.cache import EmbeddedPhotos
from megusta_recommender.data.dataset import Photos, ReviewTexts
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import write_photos, write_version
from megusta_training.search_indexing import write_search
from megusta_training.settings import SearchSettings

DISCOUNTS = 1 / np.log2(np.arange(2, 12))
RESTAURANTS, QUERIES = 100_000, 200


def run(data: Path) -> list[Row]:
    rows = []
    for folder in (file.parent for file in sorted(data.glob("*/queries.csv"))):
        with tempfile.TemporaryDirectory() as scratch:
            home = homes.trained(without_categories(folder, Path(scratch)))
            rows.append(
                Row(f"search by words on {folder.name}", ndcg(folder, home), GOAL, 0.76, "NDCG@10", 1)
            )
            work = f"a new query among {RESTAURANTS:,} restaurants"
            write_large_version(folder, Home(large := homes.private_copy(home)))
            rows.append(Row(work, median_milliseconds(folder, large), GOAL, 50, "ms", at_most=1))
    return rows


def without_categories(folder: Path, copy: Path) -> Path:
    restaurants = pd.read_csv(folder / "restaurants.csv", dtype=str)
    restaurants.drop(columns=["categories", "is_open"], errors="ignore").to_csv(
        copy / "restaurants.csv", index=False
    )
    for name in "reviews.csv", "photos":
        (copy / name).symlink_to(folder / name)
    return copy


def ndcg(folder: Path, home: Path) -> float:
    categories = {each.restaurant_id: each.categories for each in read_data(folder)[0].restaurants}
    figures = []
    with closing(megusta.load(home)) as recommender:
        for query, category in pd.read_csv(folder / "queries.csv")[["query", "category"]].to_numpy():
            hits = [category in categories[item.restaurant_id] for item in recommender.search(query).items]
            right = sum(category in own for own in categories.values())
            figures.append(DISCOUNTS[: len(hits)] @ hits / DISCOUNTS[:right].sum())
    return statistics.mean(figures)


def write_large_version(folder: Path, home: Home) -> None:
    """Publishes the set's model over many restaurants, each with a name, a review and a photo of its own."""
    rng, dataset, version = np.random.default_rng(0), read_data(folder)[0], home.current()
    words, rows = _words(folder), np.arange(RESTAURANTS, dtype=np.int32)
    restaurants = [
        structs.replace(each, restaurant_id=str(row), name=" ".join(rng.choice(words, 3)), closed=False)
        for row, each in enumerate(np.resize(np.array(dataset.restaurants), RESTAURANTS))
    ]
    texts = ReviewTexts([" ".join(rng.choice(words, 12)) for _ in rows], rows % len(dataset.user_ids), rows)
    photos = Photos(["photo"] * RESTAURANTS, [Path()] * RESTAURANTS, rows, np.full_like(rows, -1))
    dataset = replace(dataset, restaurants=restaurants, texts=texts, photos=photos)
    vectors = np.concatenate(
        list(blends(version.photo_index.vectors(0, len(version.photo_table)), RESTAURANTS))
    )
    digests = [hashlib.sha256(vector.tobytes()).hexdigest() for vector in vectors]
    features = version.model.photo_projection(vectors)
    with home.new_version() as draft:
        embedded = EmbeddedPhotos(np.ones(RESTAURANTS, bool), digests, vectors)
        write_photos(draft, dataset, version.encoder, embedded, features, home.stores.user_keys())
        write_version(
            draft, dataset, version.model.with_restaurants(rows, restaurants, features), 0, {}, True
        )
        write_search(draft, dataset, home, SearchSettings())
    home.promote(draft.name)


def median_milliseconds(folder: Path, home: Path) -> float:
    """Times queries of one to four words. A third of them have a typo."""
    rng, words, times = np.random.default_rng(1), _words(folder), []
    queries = {" ".join(rng.choice(words, rng.integers(1, 5))) for _ in range(QUERIES)}
    with closing(megusta.load(home)) as recommender:
        user_id = recommender.some_users().user_ids[0]
        for number, query in enumerate(sorted(queries)):
            start = time.perf_counter()
            recommender.search(query[:2] + query[3:] if number % 3 == 0 else query, user_id=user_id)
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _words(folder: Path) -> np.ndarray:
    """Returns the words of the set's names, each as often as it is used."""
    return np.array(" ".join(pd.read_csv(folder / "restaurants.csv").name).split())
