"""Finds the texts that hold a term, a term that begins so, or one that is a typo away from it."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Mask, Rows, starts_of, take_runs
from megusta_recommender.core.texts import Texts

ONE_TYPO_FROM, TWO_TYPOS_FROM = 4, 9  # characters


@dataclass(frozen=True)
class InvertedIndex(Arrays):
    """Holds the terms in order. Term `i` is in the texts `postings[offsets[i] : offsets[i + 1]]`."""

    utf8: NDArray[np.uint8]  # the terms, as `Texts` holds them
    starts: NDArray[np.int64]
    is_correction: Mask  # whether a typo may stand for the term
    offsets: NDArray[np.int64]
    postings: NDArray[np.int32]

    @classmethod
    def of(cls, texts: Iterable[Iterable[str]], is_well_spelled: Mask) -> Self:
        """Indexes texts, each given as its terms. Typos are corrected to those of the texts marked."""
        by_term = defaultdict[str, "array[int]"](lambda: array("i"))
        for row, own in enumerate(texts):
            for term in set(own):
                by_term[term].append(row)
        terms = sorted(by_term)
        offsets = starts_of([len(by_term[term]) for term in terms])
        postings = np.frombuffer(b"".join(by_term.pop(term) for term in terms), np.int32)
        is_correction = np.logical_or.reduceat(is_well_spelled[postings], offsets[:-1])
        stored = Texts.of([term.encode() for term in terms])
        return cls(stored.utf8, stored.starts, is_correction, offsets, postings)

    @cached_property
    def terms(self) -> Texts:
        return Texts(self.utf8, self.starts)

    def exact(self, words: Iterable[str]) -> Rows:
        """Returns the rows of those of the words that are terms."""
        found = ((bisect_left(self.terms, word), word) for word in words)
        return np.array(
            [row for row, word in found if row < len(self.terms) and self.terms[row] == word], int
        )

    def completions(self, prefix: str) -> Rows:
        """Returns the rows of the longer terms that begin with `prefix`."""
        return np.arange(*(bisect_left(self.terms, prefix + edge) for edge in ("\0", "\U0010ffff")))

    def corrections(self, word: str) -> Rows:
        """Returns the rows of the nearest other terms. A typo adds, drops, changes or swaps a character."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        typos = typos_allowed(word)
        near = [
            match
            for length in range(len(word) - typos, len(word) + typos + 1)
            for match in process.extract(
                word, self._by_length.get(length, []), scorer=OSA.distance, score_cutoff=typos, limit=None
            )
            if match[1]
        ]
        fewest = min((distance for _, distance, _ in near), default=0)
        return self.exact(term for term, distance, _ in near if distance == fewest)

    def texts_with(self, terms: Rows) -> tuple[Rows, Rows]:
        """Returns the rows of the texts that hold each of the terms in turn, and how many hold each."""
        offsets, entries = take_runs(self.offsets, terms)
        return self.postings[entries], np.diff(offsets)

    @cached_property
    def _by_length(self) -> dict[int, list[str]]:
        by_length = defaultdict(list)
        for term in map(self.terms.__getitem__, np.flatnonzero(self.is_correction).tolist()):
            by_length[len(term)].append(term)
        return by_length


def typos_allowed(word: str) -> int:
    return (len(word) >= ONE_TYPO_FROM) + (len(word) >= TWO_TYPOS_FROM)
