"""Photo vectors in a narrow space where a dot product says how alike two photos look.

This is kernel PCA with an RBF kernel, through landmark photos (the Nyström method), so that a linear model
on looks is a kernel model on photos.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Arrays, Floats, Rows, unit

WIDTH = 256
LANDMARKS = 3072
SHARPNESS = 2.0
CHUNK = 2048


@dataclass(frozen=True)
class Looks(Arrays):
    centre: Floats  # [vector width]
    landmarks: NDArray[np.float16]  # [landmarks, vector width]
    typical: Floats  # [landmarks], the mean photo's closeness to each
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
        kernel = closeness(landmarks, landmarks)
        typical = kernel.mean(axis=0)
        kernel += typical.mean() - typical - typical[:, None]
        axes, strengths, _ = randomized_svd(kernel, min(WIDTH, len(kernel) - 1), n_iter=3, random_state=seed)
        axes = (axes - axes.mean(axis=0)) / np.sqrt(np.maximum(strengths, 1e-2))
        return cls(centre, landmarks.astype(np.float16), typical, axes)

    @property
    def width(self) -> int:
        return int(self.axes.shape[1])

    def __call__(self, vectors: NDArray[Any]) -> Floats:
        looks = np.zeros((len(vectors), self.width), np.float32)
        if self.width:
            landmarks = self.landmarks.astype(np.float32)
            for start in range(0, len(vectors), CHUNK):
                photos = unit(unit(vectors[start : start + CHUNK].astype(np.float32)) - self.centre)
                looks[start : start + CHUNK] = (closeness(photos, landmarks) - self.typical) @ self.axes
        return looks


def closeness(photos: Floats, landmarks: Floats) -> Floats:
    near: Floats = np.exp(SHARPNESS * (photos @ landmarks.T - 1))
    return near


def pooled(looks: Floats, place: Rows, places: int) -> Floats:
    """The mean look of each place's photos; zeros for one with none."""
    counts = np.bincount(place, minlength=places)
    totals = np.zeros((places, looks.shape[1]), np.float32)
    np.add.at(totals, place, looks)
    return (totals / np.maximum(counts, 1)[:, None]).astype(np.float32)
