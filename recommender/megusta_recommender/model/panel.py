"""The fitted signals together: histories and candidates in, the network's columns out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.model.arrays import Floats, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.evidence import USER_SHRINKAGE, Evidence
from megusta_recommender.signals.signal import Places, Signal, Visits

LONGEST_HISTORY = 500  # the latest so many reviews are read
RECENT_HALF_LIFE = 180.0  # days
CHUNK = 400_000  # pairs of a review and a candidate at once, so that the work stays in the processor's cache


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

    def visits(self, histories: Histories) -> Visits:
        rows, grade, day = padded(histories)
        present = rows >= 0
        rated = grade == grade
        grade = np.where(rated, grade, 0)
        learned = self.learned(rows)
        above = (grade - self.expected_grade[learned]) * rated
        leniency = above.sum(axis=1, keepdims=True) / (rated.sum(axis=1, keepdims=True) + USER_SHRINKAGE)
        last_day = np.fmax.reduce(day, axis=1)
        recent = np.exp2(np.fmin(day - last_day[:, None], 0) / RECENT_HALF_LIFE)
        weights = np.array(
            [present, present & (grade >= 0), present * recent, above - leniency * rated], np.float32
        )
        weights = weights.transpose(1, 0, 2)
        totals = weights[:, :3].sum(axis=2, keepdims=True)
        return Visits(
            self.catalogue, rows, learned, grade, rated.astype(np.float32), weights, totals, last_day
        )

    def score(self, histories: Histories, candidates: Rows, seen_as: Catalogue | None = None) -> Floats:
        """[B, K, columns]. `seen_as` is the catalogue for the candidates, where it is not the histories'."""
        scored = np.empty((len(histories), len(self.columns), candidates.shape[1]), np.float32)
        for part, some in self.chunks(histories, candidates.shape[1]):
            visits = self.visits(some)
            rows = candidates[part].astype(np.intp)  # once, where each lookup would convert them again
            places = Places(seen_as or self.catalogue, rows, self.learned(rows))
            column = 0
            for signal in self.signals.values():
                for block in signal.score(visits, places):
                    scored[part, column : (column := column + block.shape[1])] = block
        return np.ascontiguousarray(scored.transpose(0, 2, 1))

    def chunks(self, histories: Histories, candidates: int) -> Iterator[tuple[Rows | slice, Histories]]:
        """Histories of like length together, so that little is padding."""
        if len(histories) == 1:
            yield slice(None), histories
            return
        order = np.argsort(-histories.lengths, kind="stable")
        start = 0
        while start < len(order):
            length = min(int(histories.lengths[order[start]]), LONGEST_HISTORY)
            work = (length + 8) * (candidates + 64) + self.trained_places // 16
            part = order[start : (start := start + max(CHUNK // work, 1))]
            yield part, histories.take(part)


def padded(histories: Histories) -> tuple[Rows, Floats, NDArray[np.float64]]:
    """[B, L] places, grades and days. L is 1 at least, so that no axis is empty."""
    if len(histories) == 1 and len(histories.place):
        latest = (None, slice(-LONGEST_HISTORY, None))
        return histories.place[latest].astype(np.intp), histories.grade[latest], histories.day[latest]
    length = min(max(int(histories.lengths.max()), 1), LONGEST_HISTORY)
    entries = histories.offsets[1:, None] + np.arange(-length, 0)
    entries[entries < histories.offsets[:-1, None]] = -1
    return (
        np.append(histories.place, -1)[entries],
        np.append(histories.grade, np.float32("nan"))[entries],
        np.append(histories.day, np.nan)[entries],
    )
