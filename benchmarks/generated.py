"""Generates large inputs. They show what a job costs, never how well it recommends."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from megusta_common.packs import PackWriter
from megusta_embeddings import cache
from megusta_recommender.registry.home import Home
from megusta_training.encoders import exported
from megusta_training.sample_city import write_sample_city
from megusta_training.sample_city.dishes import draw_dish
from megusta_training.sample_city.restaurants import CUISINES
from megusta_training.settings import Settings

CHUNK = 10_000
BLENDED = 4


def blends(real: NDArray[Any], count: int, seed: int = 0) -> Iterator[NDArray[np.float16]]:
    """Yields, in chunks, `count` vectors that each mix a few of the `real` ones in random shares."""
    rng, real = np.random.default_rng(seed), real.astype(np.float32)
    for start in range(0, count, CHUNK):
        shares = rng.dirichlet(np.ones(BLENDED), min(CHUNK, count - start)).astype(np.float32)
        parts = (real[rng.integers(len(real), size=len(share))] * share[:, None] for share in shares.T)
        yield np.asarray(sum(parts), np.float16)


def write_cities(data: Path, home: Home, restaurants: int, reviews: int, orders: int = 0) -> None:
    """Writes, for every restaurant, ten users and six photos that `home` has cached.

    The orders repeat and have local times, and bring about a third as many clicks, saves and dismissals.
    """
    users = 10 * restaurants
    write_sample_city(data, users=users, restaurants=restaurants, reviews=reviews, orders=orders, photos=0)
    rng, encoder, dishes = np.random.default_rng(0), exported(Settings().encoder), []
    for cuisine in [*CUISINES] * 25:
        draw_dish(cuisine, rng.random(), rng).resize((64, 64)).save(jpeg := io.BytesIO(), "JPEG")
        dishes.append(jpeg.getvalue())
    vectors = blends(np.array([encoder.embed(photo) for photo in dishes]), 6 * restaurants)
    share = rng.lognormal(size=restaurants)
    restaurant_numbers = rng.choice(restaurants, 6 * restaurants, p=share / share.sum()) + 1
    cached = cache.vector_pack(home.vector_cache / encoder.key)
    with PackWriter(home.photos.thumbnails) as thumbnail_writer, PackWriter(cached) as vector_writer:
        for number, vector in enumerate(vector for chunk in vectors for vector in chunk):
            photo = dishes[number % len(dishes)] + str(number).encode()  # decoders ignore what follows a JPEG
            file = data / "photos" / f"r{restaurant_numbers[number]}" / f"{number}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(photo)
            thumbnail_writer.add(digest := cache.digest(photo), photo)
            vector_writer.add(digest, cache.vector_bytes(vector))
