"""The fitted signals together: histories and candidates in, the network's columns out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import numpy as np

from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.kernels import Codes, Days, Kernel, Longs, Matrix, Vector
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.content import DIRECTIONS, Content
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import (
    GRADE,
    INTEREST,
    LIKED,
    RECENT,
    SURPRISE,
    VISITED,
    Batch,
    Signal,
)

LONGEST_HISTORY = 500  # the latest so many reviews are read
RECENT_HALF_LIFE = 180.0  # days


@dataclass(frozen=True)
class Panel:
    signals: dict[str, Signal]
    expected_grade: Floats  # [rows]
    catalogue: Catalogue

    @classmethod
    def fit(cls, evidence: Evidence, names: Iterable[str]) -> Self:
        signals = {name: SIGNALS[name].fit(evidence) for name in names}
        return cls(signals, evidence.expected_grade, evidence.catalogue)

    def save(self, folder: Path) -> None:
        for name, signal in self.signals.items():
            signal.save(folder / name)
        self.catalogue.save(folder / "catalogue")
        np.save(folder / "expected_grade.npy", self.expected_grade)

    @classmethod
    def load(cls, folder: Path, names: Iterable[str]) -> Self:
        signals = {name: SIGNALS[name].load(folder / name) for name in names}
        return cls(signals, np.load(folder / "expected_grade.npy"), Catalogue.load(folder / "catalogue"))

    @cached_property
    def columns(self) -> list[str]:
        return [f"{name}.{column}" for name, signal in self.signals.items() for column in signal.columns]

    @property
    def trained_places(self) -> int:
        return len(self.expected_grade) - 1

    def learned(self, rows: Rows) -> Rows:
        grown = len(self.catalogue) > self.trained_places
        return np.where(rows < self.trained_places, rows, -1) if grown else rows

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each signal's columns."""
        ends = np.cumsum([len(signal.columns) for signal in self.signals.values()]).tolist()
        return dict(zip(self.signals, map(slice, [0, *ends], ends), strict=False))

    def batch(self, histories: Histories, candidates: Rows) -> Batch:
        weights = weighed(
            histories.offsets, histories.place, histories.grade, histories.day, self.expected_grade
        )
        return Batch(*weights, np.array(candidates, np.int32, order="C"))

    def score(self, histories: Histories, candidates: Rows) -> Floats:
        """[B, K, columns]."""
        batch = self.batch(histories, candidates)
        scored = np.empty((*candidates.shape, len(self.columns)), np.float32)
        for name, span in self.spans.items():
            self.signals[name].score(batch, self.catalogue, scored[..., span])
        return scored

    def look_directions(self, histories: Histories) -> Floats:
        """[B, 6, look width]: see `Content.directions`. Zeros without the photos' signal."""
        if photos := cast(Content | None, self.signals.get("photos")):
            return photos.directions(
                self.batch(histories, np.empty((len(histories), 0), int)), self.catalogue
            )
        return np.zeros((len(histories), len(DIRECTIONS), self.catalogue.look.shape[1]), np.float32)


@Kernel
def weighed(
    offsets: Longs, place: Codes, grade: Vector, day: Days, expected_grade: Vector
) -> tuple[Longs, Codes, Matrix, Days]:
    """The fields of a `Batch` that come from the histories."""
    starts, last_day = np.zeros(len(offsets), np.int64), np.empty(len(offsets) - 1)
    for person in range(len(last_day)):
        starts[person + 1] = starts[person] + min(offsets[person + 1] - offsets[person], LONGEST_HISTORY)
    visited, weights = np.empty(starts[-1], np.int32), np.zeros((starts[-1], GRADE + 1), np.float32)
    for person in range(len(last_day)):
        read, skipped = range(starts[person], starts[person + 1]), offsets[person + 1] - starts[person + 1]
        latest, total, rated = np.nan, 0.0, 0
        for at in read:
            visited[at], weights[at, GRADE] = place[skipped + at], grade[skipped + at]
            latest = np.fmax(latest, day[skipped + at])
            if not np.isnan(weights[at, GRADE]):
                above = weights[at, GRADE] - expected_grade[min(visited[at], len(expected_grade) - 1)]
                weights[at, SURPRISE], total, rated = above, total + above, rated + 1
        for at in read:
            age, liked = latest - day[skipped + at], not weights[at, GRADE] < 0
            recent = np.exp2(-age / RECENT_HALF_LIFE) if age > 0 else 1.0
            weights[at, VISITED], weights[at, LIKED], weights[at, RECENT] = 1, liked, recent
            weights[at, INTEREST] = (1 + liked + recent) / 3
            if not np.isnan(weights[at, GRADE]):
                weights[at, SURPRISE] -= total / (rated + USER_SHRINKAGE)
        last_day[person] = latest
    return starts, visited, weights, last_day
