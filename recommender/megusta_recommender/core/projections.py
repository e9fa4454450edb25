"""Projects a restaurant's text and photos into narrow features, whose dot product says how alike two are."""

import functools
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Rows, unit
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.ids import unaccented

TEXT_WIDTH = 48
PHOTO_WIDTH = 256
LANDMARKS = 3072
RBF_SHARPNESS = 2.0
PHOTOS_AT_ONCE = 2048


def tokens(text: str | None) -> list[str]:
    """Returns the words without case, accents or apostrophes: McDonald's and MCDONALDS are one chain."""
    return re.findall(r"[^\W_]+", unaccented(text or ""))


@functools.lru_cache(maxsize=50_000)
def text_code(text: str | None) -> int:
    """Returns a number that equal texts share, or -1 for none. As a hash, it needs no table for new texts."""
    words = tokens(text)
    return zlib.crc32(" ".join(words).encode()) >> 1 if words else -1


def _terms(restaurants: Sequence[Restaurant]) -> tuple[Rows, Rows]:
    """Returns the restaurant and the code of each term: a cuisine, a word of the name, or the price."""
    found = [
        (row, term)
        for row, each in enumerate(restaurants)
        for term in dict.fromkeys(
            [text_code(f"serves {category}") for category in each.categories]
            + [text_code(word) for word in tokens(each.name)]
            + ([text_code(f"costs {each.price}")] if each.price else [])
        )
    ]
    rows, codes = np.array(found, np.int64).reshape(-1, 2).T
    return rows, codes


@dataclass(frozen=True)
class TextProjection(Arrays):
    """Latent semantic analysis of cuisines, prices and names: a truncated SVD of their TF-IDF matrix."""

    codes: Rows  # [terms], sorted
    axes: Floats  # [terms, width]

    @classmethod
    def fit(cls, restaurants: Sequence[Restaurant], seed: int) -> Self:
        from scipy.sparse import csr_array
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        rows, found = _terms(restaurants)
        codes, columns, counts = np.unique(found, return_inverse=True, return_counts=True)
        shared = (counts > 1) & (counts < len(restaurants))
        if not shared.any():
            return cls(codes[:0], np.zeros((0, 0), np.float32))
        idf = np.log(len(restaurants) / counts)
        table = csr_array((idf[columns], (rows, columns)), shape=(len(restaurants), len(codes)))[:, shared]
        _, _, axes = randomized_svd(normalize(table), min(TEXT_WIDTH, *table.shape), random_state=seed)
        return cls(codes[shared], (axes.T * idf[shared, None]).astype(np.float32))

    def __call__(self, restaurants: Sequence[Restaurant]) -> Floats:
        """Returns [restaurants, width], each row of length 1, or zeros where no term is known."""
        rows, found = _terms(restaurants)
        known = np.isin(found, self.codes)
        vectors = np.zeros((len(restaurants), self.axes.shape[1]), np.float32)
        np.add.at(vectors, rows[known], self.axes[np.searchsorted(self.codes, found[known])])
        return unit(vectors)


@dataclass(frozen=True)
class PhotoProjection(Arrays):
    """Kernel PCA of photo vectors, with an RBF kernel, through landmark photos (the Nyström method).

    A linear model on the features that it gives is therefore a kernel model on the photos.
    """

    centre: Floats  # [vector width]
    landmarks: NDArray[np.float16]  # [landmarks, vector width]
    typical: Floats  # [landmarks], the mean photo's kernel with each
    axes: Floats  # [landmarks, width]

    @classmethod
    def fit(cls, vectors: NDArray[Any], seed: int) -> Self:
        from sklearn.utils.extmath import randomized_svd

        if len(vectors) < 2:
            none = np.zeros(0, np.float32)
            return cls(none, np.zeros((0, 0), np.float16), none, np.zeros((0, 0), np.float32))
        chosen = np.sort(np.random.default_rng(seed).permutation(len(vectors))[:LANDMARKS])
        sample = unit(vectors[chosen].astype(np.float32))
        centre = sample.mean(axis=0)
        landmarks = unit(sample - centre)
        kernel = _rbf(landmarks, landmarks)
        typical = kernel.mean(axis=0)
        kernel += typical.mean() - typical - typical[:, None]
        axes, strengths, _ = randomized_svd(
            kernel, min(PHOTO_WIDTH, len(kernel) - 1), n_iter=3, random_state=seed
        )
        axes = (axes - axes.mean(axis=0)) / np.sqrt(np.maximum(strengths, 1e-2))
        return cls(centre, landmarks.astype(np.float16), typical, axes)

    @property
    def width(self) -> int:
        return int(self.axes.shape[1])

    def __call__(self, vectors: NDArray[Any]) -> Floats:
        """Returns [photos, width], from an encoder's vectors."""
        features = np.zeros((len(vectors), self.width), np.float32)
        if self.width:
            landmarks = self.landmarks.astype(np.float32)
            for start in range(0, len(vectors), PHOTOS_AT_ONCE):
                some = slice(start, start + PHOTOS_AT_ONCE)
                photos = unit(unit(vectors[some].astype(np.float32)) - self.centre)
                features[some] = (_rbf(photos, landmarks) - self.typical) @ self.axes
        return features


def _rbf(photos: Floats, landmarks: Floats) -> Floats:
    kernel: Floats = np.exp(RBF_SHARPNESS * (photos @ landmarks.T - 1))
    return kernel


def mean_by_restaurant(features: Floats, restaurant: Rows, restaurants: int) -> Floats:
    """Returns the mean features of each restaurant's photos, and zeros for one with none."""
    counts = np.bincount(restaurant, minlength=restaurants)
    totals = np.zeros((restaurants, features.shape[1]), np.float32)
    np.add.at(totals, restaurant, features)
    return (totals / np.maximum(counts, 1)[:, None]).astype(np.float32)
