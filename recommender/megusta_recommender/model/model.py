"""A trained model: candidates from the shortlist, signals from the panel, scores from the network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.model.arrays import Floats, Mask, Rows
from megusta_recommender.model.catalogue import Catalogue
from megusta_recommender.model.choosing import largest_of, leading
from megusta_recommender.model.dislikes import DISLIKE_COST, charged_relevance, of_disliked_chain
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.kernels import Cube, Kernel, Matrix
from megusta_recommender.model.looks import Looks
from megusta_recommender.model.panel import Panel
from megusta_recommender.model.ranker import Ranker
from megusta_recommender.model.shortlist import Shortlist
from megusta_recommender.model.shown import signals_if_only_photo, signals_when_shown
from megusta_recommender.model.sketches import sketch
from megusta_recommender.model.words import Words
from megusta_recommender.signals.content import LIKING
from megusta_recommender.signals.distance import within_reach
from megusta_recommender.signals.taste import Taste

PAIRS_AT_ONCE = 8_000  # so that their signals stay in the processor's cache
SAME_TOWN_KM = 25.0


class Calibration(msgspec.Struct, frozen=True):
    """Platt scaling of the like logit, and the score from which a like is predicted."""

    slope: float
    intercept: float
    threshold: float

    def score(self, logits: Floats) -> Floats:
        """[B, K] from the first of [B, K, outputs]."""
        return sigmoid(logits, self.slope, self.intercept)


class Summary(msgspec.Struct, frozen=True):
    signals: list[str]
    candidates: int
    calibration: Calibration | None
    shown: Calibration | None
    dislike_cost: float = DISLIKE_COST


@dataclass(frozen=True)
class Shown:
    """The like network that learned from reviews' own photos."""

    ranker: Ranker
    calibration: Calibration


class Ranked(NamedTuple):
    """Places and their figures: [K] for one list, or [B, K] for several, which are padded with -1."""

    rows: Rows
    score: Floats  # NaN where the data had no ratings to learn it from
    relevance: Floats

    def take(self, positions: Rows | Mask | slice | int | tuple[int, slice]) -> "Ranked":
        return Ranked(self.rows[positions], self.score[positions], self.relevance[positions])


@Kernel
def sigmoid(logits: Cube, slope: float, intercept: float) -> Matrix:
    chances = np.empty((len(logits), logits.shape[1]), np.float32)
    for person in range(len(chances)):
        for slot in range(chances.shape[1]):
            chances[person, slot] = 1 / (1 + np.exp(-max(logits[person, slot, 0] * slope + intercept, -80)))
    return chances


@dataclass(frozen=True)
class Model:
    panel: Panel
    shortlist: Shortlist
    likes: Ranker  # its first output is the logit of a like given a visit, before calibration
    relevance: Ranker  # its last is the logit of relevance. In the thesis preset the two are one.
    words: Words
    look: Looks
    candidates: int  # how many places are drawn for a list
    calibration: Calibration | None
    shown: Shown | None  # None where too few reviews had photos
    dislike_cost: float

    def save(self, folder: Path) -> None:
        self.panel.save(folder / "signals")
        for name in ("shortlist", "words", "look"):
            getattr(self, name).save(folder / name)
        self.likes.save(folder / "ranker")
        if self.relevance is not self.likes:
            self.relevance.save(folder / "relevance")
        if self.shown:
            self.shown.ranker.save(folder / "shown")
        shown = self.shown.calibration if self.shown else None
        summary = Summary(
            list(self.panel.signals), self.candidates, self.calibration, shown, self.dislike_cost
        )
        (folder / "model.json").write_bytes(msgspec.json.encode(summary))

    @classmethod
    def load(cls, folder: Path) -> Self:
        summary = msgspec.json.decode((folder / "model.json").read_bytes(), type=Summary)
        likes = Ranker.load(folder / "ranker")
        return cls(
            Panel.load(folder / "signals", summary.signals),
            Shortlist.load(folder / "shortlist"),
            likes,
            Ranker.load(folder / "relevance") if (folder / "relevance").exists() else likes,
            Words.load(folder / "words"),
            Looks.load(folder / "look"),
            summary.candidates,
            summary.calibration,
            Shown(Ranker.load(folder / "shown"), summary.shown) if summary.shown else None,
            summary.dislike_cost,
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
        return self.shortlist.draw(self.panel, histories, count, allowed, hide_visited)

    def predict(
        self, histories: Histories, users: Rows, candidates: NDArray[np.int32], best: int | None = None
    ) -> Ranked:
        """Every candidate in its place, or only each history's `best` most relevant, in order."""
        if not candidates.size:
            return Ranked(candidates, *np.empty((2, *candidates.shape), np.float32))
        if len(histories) > (step := max(PAIRS_AT_ONCE // candidates.shape[1], 1)):
            parts = [
                self.predict(some, users[at], candidates[at], best) for at, some in histories.parts(step)
            ]
            return Ranked(*map(np.concatenate, zip(*parts, strict=True)))
        figures = self._figures(self.panel.score(histories, candidates), histories, users, candidates)
        return (
            figures
            if best is None
            else Ranked(*leading(np.ascontiguousarray(candidates), *figures[1:], best))
        )

    def disliked(self, histories: Histories, candidates: Rows) -> Mask:
        """[B, K]: the candidates of a chain that the person has reviewed, and only ever disliked."""
        rows = np.ascontiguousarray(candidates, np.int32)
        return of_disliked_chain(
            histories.offsets, histories.place, histories.grade, self.catalogue.chain, rows
        )

    def predict_shown(
        self, history: Histories, user: Rows, candidates: NDArray[np.int32], look: Floats
    ) -> Ranked:
        """[1, K] each: the candidates as seen in a photo with this look, [1, width], instead of their own."""
        if not candidates.size:
            return self.predict(history, user, candidates)
        signals = self.panel.score(history, candidates)
        figures = self._figures(
            signals_if_only_photo(self.panel, history, signals, look), history, user, candidates, look
        )
        if not self.shown:
            return figures
        signals = signals_when_shown(self.panel, history, signals, look)
        score = self.shown.calibration.score(self._logits(self.shown.ranker, signals, user, candidates, look))
        return Ranked(candidates, score, score if self._relevance_is_score else figures.relevance)

    @property
    def _relevance_is_score(self) -> bool:
        return "signals" not in self.relevance.widths

    def _figures(
        self, signals: Floats, histories: Histories, users: Rows, rows: Rows, look: Floats | None = None
    ) -> Ranked:
        logits = self._logits(self.relevance, signals, users, rows, look)
        if not self.calibration:
            score = np.full(rows.shape, np.nan, np.float32)
        elif self._relevance_is_score:
            return Ranked(rows, score := self.calibration.score(logits), score)
        else:
            score = self.calibration.score(self._logits(self.likes, signals, users, rows, look))
        relevance = charged_relevance(logits, score, self.dislike_cost)
        relevance[self.disliked(histories, rows)] = 0
        return Ranked(rows, score, relevance)

    def _logits(
        self, ranker: Ranker, signals: Floats, users: Rows, rows: Rows, look: Floats | None = None
    ) -> Floats:
        photo = None
        if width := ranker.photo_width:
            photo = (
                self.catalogue.look[rows, :width] if look is None else look[:, :width].repeat(rows.size, 0)
            )
        return ranker.logits(signals, users, rows, photo)

    def relevance_without_each_signal(self, history: Histories, user: int, candidates: Rows) -> Floats:
        """[1 + signals, K]: relevance as it is, then with each signal in turn at its mean over places."""
        others = self.shortlist.popular[:: len(self.shortlist.popular) // 32 + 1]
        signals = self.panel.score(history, np.concatenate([candidates, others])[None])[0]
        typical = signals[len(candidates) :].mean(axis=0)
        trials = signals[None, : len(candidates)].repeat(len(self.panel.signals) + 1, axis=0)
        for trial, columns in zip(trials[1:], self.panel.spans.values(), strict=True):
            trial[:, columns] = typical[columns]
        places = candidates[None].repeat(len(trials), axis=0)
        histories = history.take(np.zeros(len(trials), int))
        return self._figures(trials, histories, np.full(len(trials), user), places).relevance

    def look_taste(self, histories: Histories) -> Floats:
        """Its product with a photo's look is higher for a photo that appeals more to these people."""
        liking: Floats = (LIKING @ self.panel.look_directions(histories)).sum(axis=0)
        return liking

    def similar(self, place: int, count: int, allowed: Mask | None) -> tuple[NDArray[np.int32], Floats]:
        """Other places, the most alike first: in diners and in content, and less so if far away."""
        others = np.arange(len(self.catalogue)) if allowed is None else np.flatnonzero(allowed)
        others, this = others[others != place].astype(np.int32), np.array([place], np.int32)
        taste = cast(Taste, self.panel.signals["taste"])
        region, home = taste.region[self.panel.learned(others)], taste.region[self.panel.learned(this)]
        if (region == home).sum() >= count and home >= 0:
            others = others[(region == home) | (region < 0)]
        likeness = taste.likeness(int(self.panel.learned(this)[0]), self.panel.learned(others))
        if (content := sketch(self.catalogue, this)[0]).any():
            likeness = (likeness + sketch(self.catalogue, others) @ content) / 2
        position = self.catalogue.position
        if position[place].any():
            near = within_reach(position, others, this, np.ones(1, np.float32), SAME_TOWN_KM)
            likeness -= np.abs(likeness) * (1 - near) / 2
        best = largest_of(likeness, count)
        return others[best], likeness[best]
