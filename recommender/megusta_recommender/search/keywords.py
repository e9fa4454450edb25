"""Scores restaurants by a query's own words, with BM25F (Robertson and Zaragoza, 2009), and by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows
from megusta_recommender.search.corpus import Corpus, Hits
from megusta_recommender.search.inverted_index import InvertedIndex
from megusta_recommender.search.passages import CATEGORY, NAME, REVIEW
from megusta_recommender.search.terms import FILLERS, STOP_WORDS, inflections, is_unspaced, name_key, terms
from megusta_recommender.search.text_index import TextIndex

MOST_TERMS = 24  # of a query; the rest count only towards its meaning
FIELD_WEIGHTS = np.array([3, 5, 2, 1], np.float32)  # what one mention in each of `FIELDS` counts as
LENGTH_NORMALISATION = 0.75  # BM25's b, for reviews
ANY_MENTION = 0.6  # the least that a word scores, however much else was written (Lv and Zhai, 2011)
# A completed or corrected term's strength, and its strength where the word is good as it was typed.
GUESS, UNLIKELY_GUESS = 0.75, 0.35
COMPLETED_FROM = 2  # characters, unless other words come before


class TextScores(NamedTuple):
    """Holds a score from 0 to 1 for every restaurant, and the passages that it came from."""

    scores: Floats
    hits: Hits

    @classmethod
    def of_best(cls, hits: Hits, restaurants: int) -> "TextScores":
        """Scores each restaurant by its strongest passage."""
        scores = np.zeros(restaurants, np.float32)
        np.maximum.at(scores, hits.restaurant, hits.strength)
        return cls(scores, hits)


def keywords(query: str) -> list[str]:
    """Returns the terms of a query that are looked up. Fillers count only where it has no others."""
    words = [word for word in dict.fromkeys(terms(query)) if word not in STOP_WORDS]
    return ([word for word in words if word not in FILLERS] or words)[:MOST_TERMS]


def has_real_word(corpus: Corpus, query: str) -> bool:
    """Tells whether any keyword is in use. A run of one or two letters is a token, but no word."""
    return any(len(set(word)) > 2 and _is_word(corpus, word) for word in keywords(query))


def keyword_scores(corpus: Corpus, query: str) -> TextScores:
    """Scores the share of the query that each restaurant's passages hold, in which rare words count most."""
    words = terms(query)
    scores, total, parts = np.zeros(corpus.restaurants, np.float32), 1e-9, []
    for word in keywords(query):
        may_be_unfinished = word == words[-1] and (len(word) >= COMPLETED_FROM or len(words) > 1)
        hits = _term_hits(corpus, word, may_be_unfinished)
        counts = FIELD_WEIGHTS[hits.field]
        lengths = corpus.review_lengths[hits.restaurant[in_review := hits.field == REVIEW]]
        counts[in_review] /= 1 + LENGTH_NORMALISATION * (lengths - 1)
        frequency = np.bincount(hits.restaurant, counts, corpus.restaurants).astype(np.float32)
        idf = float(np.log1p(corpus.restaurants / (np.count_nonzero(frequency) + 1)))
        saturated = ANY_MENTION + (1 - ANY_MENTION) * frequency / (frequency + 1)
        scores += idf * saturated * TextScores.of_best(hits, corpus.restaurants).scores
        total += idf
        parts.append(hits.scaled(idf))
    return TextScores(scores / total, Hits.concatenate(parts).scaled(1 / total))


def name_scores(corpus: Corpus, query: str) -> TextScores:
    """Scores the restaurants whose whole name is the query, is a typo away from it, or begins with it."""
    key = name_key(query)

    def completions(index: TextIndex) -> tuple[Rows, Floats]:
        names = index.names.completions(key) if len(key) >= COMPLETED_FROM else np.zeros(0, int)
        texts, counts = index.names.texts_with(names)
        typed = len(key.encode()) / (index.names.starts[names + 1] - index.names.starts[names])
        return texts, typed.astype(np.float32).repeat(counts)

    exact = _find(corpus, "names", lambda names: names.exact([key] if key else []))
    guesses = [corpus.find(completions)]
    if not len(exact.text):
        guesses.append(_find(corpus, "names", lambda names: names.corrections(key)))
    hits = Hits.concatenate([exact, Hits.concatenate(guesses).scaled(_guess(corpus, key))])
    return TextScores.of_best(hits.take(hits.field == NAME), corpus.restaurants)


def _term_hits(corpus: Corpus, word: str, may_be_unfinished: bool) -> Hits:
    if is_unspaced(word):  # a single character begins the pairs that it is in
        return _find(corpus, "terms", lambda index: np.append(index.exact([word]), index.completions(word)))
    exact = _exact(corpus, word)
    parts = [exact]
    if may_be_unfinished:
        completed = _find(corpus, "terms", lambda index: index.completions(word))
        strength = UNLIKELY_GUESS if (exact.field <= CATEGORY).any() else GUESS
        parts.append(completed.take(completed.field <= CATEGORY).scaled(strength))
    if (exact.field == REVIEW).all():
        parts.append(
            _find(corpus, "terms", lambda index: index.corrections(word)).scaled(_guess(corpus, word))
        )
    return Hits.concatenate(parts)


def _is_word(corpus: Corpus, word: str) -> bool:
    """Tells whether a word is in use, here or anywhere, and so is probably what was meant."""
    return any(knows(word) for knows in corpus.dictionaries) or len(_exact(corpus, word).text) > 0


def _exact(corpus: Corpus, word: str) -> Hits:
    return _find(corpus, "terms", lambda index: index.exact(inflections(word)))


def _guess(corpus: Corpus, word: str) -> float:
    return UNLIKELY_GUESS if _is_word(corpus, word) else GUESS


def _find(corpus: Corpus, kind: str, select: Callable[[InvertedIndex], Rows]) -> Hits:
    """Returns the passages with any of the terms that `select` picks from each index of this kind."""

    def lookup(index: TextIndex) -> tuple[Rows, Floats]:
        inverted: InvertedIndex = getattr(index, kind)
        texts, _ = inverted.texts_with(select(inverted))
        return texts, np.ones(len(texts), np.float32)

    return corpus.find(lookup)
