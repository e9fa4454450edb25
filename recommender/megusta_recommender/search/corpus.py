"""Looks a term, a name or a meaning up in several text indexes as if they were one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask, Rows, starts_of, take_runs
from megusta_recommender.search.passages import REVIEW
from megusta_recommender.search.text_index import TextIndex


class Hits(NamedTuple):
    """Has a row for each passage that was found."""

    restaurant: Rows
    field: Rows
    text: Rows  # for `Corpus.text`
    strength: Floats  # up to 1

    @classmethod
    def concatenate(cls, parts: Sequence["Hits"]) -> "Hits":
        none = cls(rows := np.zeros(0, np.int32), rows, rows, np.zeros(0, np.float32))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, rows: Rows | Mask) -> "Hits":
        return Hits(self.restaurant[rows], self.field[rows], self.text[rows], self.strength[rows])

    def scaled(self, factor: float | Floats) -> "Hits":
        return self._replace(strength=self.strength * factor)


class Segment(NamedTuple):
    text_index: TextIndex
    hidden: Mask | None = None  # marks the passages that were deleted or edited since it was built


@dataclass(frozen=True)
class Corpus:
    """Holds all that is written about `restaurants` restaurants at one moment."""

    segments: Sequence[Segment]
    restaurants: int
    dictionaries: Sequence[Callable[[str], bool]] = ()  # each tells whether a word is a common one

    def text(self, number: int) -> str:
        segment = int(self._first_texts.searchsorted(number, side="right")) - 1
        return self.segments[segment].text_index.texts[number - self._first_texts.item(segment)]

    def find(self, lookup: Callable[[TextIndex], tuple[Rows, Floats]]) -> Hits:
        """Returns the passages of the texts that `lookup` gives for each index, with their strengths."""
        parts = []
        for (index, hidden), first_text in zip(self.segments, self._first_texts, strict=False):
            columns, (texts, strengths) = index.columns, lookup(index)
            offsets, passages = take_runs(columns.offsets, texts)
            found = np.arange(len(texts)).repeat(np.diff(offsets))
            if hidden is not None:
                visible = ~hidden[passages]
                passages, found = passages[visible], found[visible]
            restaurant, field = columns.restaurant[passages], columns.field[passages]
            parts.append(Hits(restaurant, field, (texts + first_text)[found], strengths[found]))
        return Hits.concatenate(parts)

    def nearest(self, space: str, vector: Floats, count: int, allowed: Mask | None) -> Hits:
        """Returns the passages of the `count` nearest texts that an allowed restaurant has.

        A strength is the cosine times the vector's length, which says how much the query means.
        """

        def lookup(index: TextIndex) -> tuple[Rows, Floats]:
            if not (vectors := index.vectors.get(space)):
                return np.zeros(0, np.int64), np.zeros(0, np.float32)
            searchable = None
            if allowed is not None:
                starts, ends = index.columns.offsets[vectors.rows], index.columns.offsets[vectors.rows + 1]
                allowed_before = starts_of(allowed.take(index.columns.restaurant[: ends[-1]]))
                searchable = allowed_before[ends] > allowed_before[starts]
            (found,), (cosines,) = vectors.index().search(vector[np.newaxis], count, searchable)
            return vectors.rows[found], cosines

        return self.find(lookup).scaled(float(np.linalg.norm(vector)))

    @cached_property
    def review_lengths(self) -> Floats:
        """Gives each restaurant's number of review sentences, as a share of the mean of those with any."""
        columns = self.segments[0].text_index.columns
        counts = np.bincount(columns.restaurant[columns.field == REVIEW], minlength=self.restaurants)
        return (counts * np.count_nonzero(counts) / max(counts.sum(), 1)).astype(np.float32)

    @cached_property
    def _first_texts(self) -> Rows:
        return starts_of([len(segment.text_index.texts) for segment in self.segments])
