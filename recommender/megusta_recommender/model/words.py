"""What a restaurant says of itself (cuisines, price, the words of its name) as a narrow vector, by LSA."""

import functools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import unaccented
from megusta_recommender.model.arrays import Arrays, Floats, Rows, unit

WIDTH = 48


def plain_words(text: str | None) -> list[str]:
    """Without case, accents or apostrophes, so that McDonald's and MCDONALDS are one chain."""
    return re.findall(r"[^\W_]+", unaccented(text or ""))


@functools.lru_cache(maxsize=50_000)
def code(text: str | None) -> int:
    """A number that equal texts share, or -1 for none. Being a hash, it needs no table for new places."""
    words = plain_words(text)
    return zlib.crc32(" ".join(words).encode()) >> 1 if words else -1


def terms(restaurants: Sequence[Restaurant]) -> tuple[Rows, Rows]:
    """Each term's restaurant and code."""
    found = [
        (row, term)
        for row, place in enumerate(restaurants)
        for term in dict.fromkeys(
            [code(f"serves {category}") for category in place.categories]
            + [code(word) for word in plain_words(place.name)]
            + ([code(f"costs {place.price}")] if place.price else [])
        )
    ]
    rows, codes = np.array(found, np.int64).reshape(-1, 2).T
    return rows, codes


@dataclass(frozen=True)
class Words(Arrays):
    codes: Rows  # [terms], sorted
    axes: Floats  # [terms, width]

    @classmethod
    def fit(cls, restaurants: Sequence[Restaurant], seed: int) -> Self:
        from scipy.sparse import csr_array
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        rows, found = terms(restaurants)
        codes, columns, counts = np.unique(found, return_inverse=True, return_counts=True)
        shared = (counts > 1) & (counts < len(restaurants))
        if not shared.any():
            return cls(codes[:0], np.zeros((0, 0), np.float32))
        rarity = np.log(len(restaurants) / counts)
        table = csr_array((rarity[columns], (rows, columns)), shape=(len(restaurants), len(codes)))[:, shared]
        _, _, axes = randomized_svd(normalize(table), min(WIDTH, *table.shape), random_state=seed)
        return cls(codes[shared], (axes.T * rarity[shared, None]).astype(np.float32))

    def __call__(self, restaurants: Sequence[Restaurant]) -> Floats:
        rows, found = terms(restaurants)
        known = np.isin(found, self.codes)
        vectors = np.zeros((len(restaurants), self.axes.shape[1]), np.float32)
        np.add.at(vectors, rows[known], self.axes[np.searchsorted(self.codes, found[known])])
        return unit(vectors)
