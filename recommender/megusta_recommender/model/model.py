"""A trained model: candidates from the shortlist, signals from the panel, scores from the network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.model.arrays import Floats, Mask, Rows, largest
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.looks import Looks
from megusta_recommender.model.panel import Panel
from megusta_recommender.model.ranker import Ranker
from megusta_recommender.model.shortlist import Shortlist, sketch
from megusta_recommender.model.shown import signals_when_shown
from megusta_recommender.model.words import Words
from megusta_recommender.signals.content import Content
from megusta_recommender.signals.distance import nearness, squared_km
from megusta_recommender.signals.taste import Taste

PAIRS_AT_ONCE = 10_000
SAME_TOWN_KM = 25.0


class Calibration(msgspec.Struct, frozen=True):
    """Platt scaling of the like logit, and the score from which a like is predicted."""

    slope: float
    intercept: float
    threshold: float

    def score(self, logits: Floats) -> Floats:
        return sigmoid(logits * np.float32(self.slope) + np.float32(self.intercept))


class Summary(msgspec.Struct, frozen=True):
    signals: list[str]
    candidates: int
    calibration: Calibration | None
    shown: Calibration | None


@dataclass(frozen=True)
class Shown:
    """The like network that learned from reviews' own photos."""

    ranker: Ranker
    calibration: Calibration


@dataclass(frozen=True)
class Predictions:
    score: Floats  # NaN where the data had no ratings to learn it from
    relevance: Floats


def sigmoid(logits: NDArray[Any]) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    return probabilities


@dataclass(frozen=True)
class Model:
    panel: Panel
    shortlist: Shortlist
    ranker: Ranker
    words: Words
    look: Looks
    candidates: int  # how many places are drawn for a list
    calibration: Calibration | None
    shown: Shown | None  # None where too few reviews had photos

    def save(self, folder: Path) -> None:
        self.panel.save(folder / "signals")
        for name in ("shortlist", "ranker", "words", "look"):
            getattr(self, name).save(folder / name)
        if self.shown:
            self.shown.ranker.save(folder / "shown")
        shown = self.shown.calibration if self.shown else None
        summary = Summary(list(self.panel.signals), self.candidates, self.calibration, shown)
        (folder / "model.json").write_bytes(msgspec.json.encode(summary))

    @classmethod
    def load(cls, folder: Path) -> Self:
        summary = msgspec.json.decode((folder / "model.json").read_bytes(), type=Summary)
        return cls(
            Panel.load(folder / "signals", summary.signals),
            Shortlist.load(folder / "shortlist"),
            Ranker.load(folder / "ranker"),
            Words.load(folder / "words"),
            Looks.load(folder / "look"),
            summary.candidates,
            summary.calibration,
            Shown(Ranker.load(folder / "shown"), summary.shown) if summary.shown else None,
        )

    @property
    def catalogue(self) -> Catalogue:
        return self.panel.catalogue

    @property
    def threshold(self) -> float | None:
        return self.calibration.threshold if self.calibration else None

    @property
    def threshold_when_shown(self) -> float | None:
        return self.shown.calibration.threshold if self.shown else self.threshold

    @property
    def look_width(self) -> int:
        return self.look.width

    def with_places(self, rows: Rows, restaurants: Sequence[Restaurant], looks: Floats) -> Self:
        """A model in which `rows`, old ones or the next new ones, have this content. Copies the catalogue."""
        content = Catalogue.of(restaurants, self.words, looks)
        return replace(self, panel=replace(self.panel, catalogue=self.catalogue.with_rows(rows, content)))

    def draw(
        self, histories: Histories, count: int, allowed: Mask | None, hide_visited: bool
    ) -> NDArray[np.int32]:
        """[B, at most `count`] distinct places for each history, padded with -1."""
        drawn = np.full((len(histories), count), -1, np.int32)
        longest = 0
        for row, start, end in zip(drawn, histories.offsets, histories.offsets[1:], strict=False):
            places = self.shortlist.draw(self.panel, histories.place[start:end], count, allowed, hide_visited)
            row[: len(places)] = places
            longest = max(longest, len(places))
        return drawn[:, :longest]

    def predict(
        self, histories: Histories, users: Rows, candidates: Rows, seen_as: Catalogue | None = None
    ) -> Predictions:
        """[B, K] each. `seen_as` is the catalogue for the candidates, where it is not the histories'."""
        seen_as = seen_as or self.catalogue
        score, relevance = np.empty((2, *candidates.shape), np.float32)
        step = max(PAIRS_AT_ONCE // max(candidates.shape[1], 1), 1)
        for start in range(0, len(histories) if candidates.size else 0, step):
            part = slice(start, start + step)
            some = histories if step >= len(histories) else histories.take(np.arange(len(histories))[part])
            signals = self.panel.score(some, candidates[part], seen_as)
            logits = self.logits(signals, users[part], candidates[part], seen_as)
            score[part] = self.calibration.score(logits[..., 0]) if self.calibration else np.nan
            relevance[part] = sigmoid(logits[..., 1]) if logits.shape[2] > 1 else score[part]
        return Predictions(score, relevance)

    def predict_shown(self, history: Histories, user: Rows, candidates: Rows, look: Floats) -> Predictions:
        """[1, K] each: the candidates as seen in a photo with this look, [1, width], instead of their own."""
        seen_as = replace(self.catalogue, look=np.broadcast_to(look, self.catalogue.look.shape))
        figures = self.predict(history, user, candidates, seen_as)
        if not self.shown or not candidates.size:
            return figures
        signals = signals_when_shown(self.panel, history, self.panel.score(history, candidates), look)
        learned = self.panel.learned(candidates)
        logits = self.shown.ranker.logits(signals, user, learned, seen_as.look[candidates])
        score = self.shown.calibration.score(logits[..., 0])
        return Predictions(score, figures.relevance if "signals" in self.ranker.widths else score)

    def logits(self, signals: Floats, users: Rows, candidates: Rows, seen_as: Catalogue) -> Floats:
        photo = seen_as.look[candidates, : self.ranker.photo_width]
        return self.ranker.logits(signals, users, self.panel.learned(candidates), photo)

    def signal_effects(self, history: Histories, user: int, candidates: Rows) -> dict[str, Floats]:
        """How far each signal lifts each candidate's relevance logit, against its mean over places."""
        others = self.shortlist.popular[:: len(self.shortlist.popular) // 32 + 1]
        signals = self.panel.score(history, np.concatenate([candidates, others])[None])[0]
        typical = signals[len(candidates) :].mean(axis=0)
        trials = signals[None, : len(candidates)].repeat(len(self.panel.signals) + 1, axis=0)
        start = 0
        for trial, signal in zip(trials[1:], self.panel.signals.values(), strict=True):
            columns = slice(start, start := start + len(signal.columns))
            trial[:, columns] = typical[columns]
        places = candidates[None].repeat(len(trials), axis=0)
        relevance = self.logits(trials, np.full(len(trials), user), places, self.catalogue)[..., -1]
        reasons = [signal.reason for signal in self.panel.signals.values()]
        return dict(zip(reasons, relevance[0] - relevance[1:], strict=True))

    def look_taste(self, history: Histories) -> Floats:
        """Its product with a photo's look is higher for a photo that appeals more."""
        if "photos" not in self.panel.signals:
            return np.zeros(self.look_width, np.float32)
        liking: Floats = cast(Content, self.panel.signals["photos"]).liking(self.panel.visits(history))[0]
        return liking

    def similar(self, place: int, count: int, allowed: Mask | None) -> tuple[NDArray[np.int32], Floats]:
        """Other places, the most alike first: in diners and in content, and less so if far away."""
        others = np.arange(len(self.catalogue)) if allowed is None else np.flatnonzero(allowed)
        others = others[others != place]
        this = np.array([place])
        taste = cast(Taste, self.panel.signals["taste"])
        region, home = taste.region[self.panel.learned(others)], taste.region[self.panel.learned(this)]
        if (region == home).sum() >= count and home >= 0:
            others = others[(region == home) | (region < 0)]
        likeness = taste.likeness(int(self.panel.learned(this)[0]), self.panel.learned(others))
        if (content := sketch(self.catalogue, this)[0]).any():
            likeness = (likeness + sketch(self.catalogue, others) @ content) / 2
        position = self.catalogue.position
        if position[place].any():
            near = nearness(squared_km(position[this], position[others])[0], SAME_TOWN_KM)
            likeness -= np.abs(likeness) * (1 - near) / 2
        best = largest(likeness, count)
        return others[best].astype(np.int32), likeness[best]
