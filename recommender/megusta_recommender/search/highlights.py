"""Says which passages of a restaurant matched a query, and which of their words."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from megusta_recommender.schemas.replies import Match
from megusta_recommender.search.corpus import Corpus
from megusta_recommender.search.fusion import KEYWORDS, SCALES
from megusta_recommender.search.inverted_index import typos_allowed
from megusta_recommender.search.keywords import TextScores, keywords
from megusta_recommender.search.passages import FIELDS
from megusta_recommender.search.terms import inflections, terms

_PUNCTUATION = re.compile(r"^\W+|[^\w\u0900-\u0eff]+$")  # at a word's ends, but no vowel sign


def passage_matches(
    corpus: Corpus, query: str, found: Mapping[str, TextScores], rows: list[int]
) -> dict[int, list[tuple[float, Match]]]:
    """Returns, for each of these restaurants, the best passage of each field and how strongly it matched."""
    shown = np.zeros(corpus.restaurants, bool)
    shown[rows] = True
    strengths, by_keyword = defaultdict[tuple[int, int, int], float](float), set()
    for source, (_, hits) in found.items():
        hits = hits.take(shown[hits.restaurant])
        passages = zip(hits.restaurant.tolist(), hits.field.tolist(), hits.text.tolist(), strict=True)
        for passage, strength in zip(passages, SCALES[source](hits.strength).tolist(), strict=True):
            strengths[passage] += strength
            if source == KEYWORDS:
                by_keyword.add(passage)
    best = {passage[:2]: passage for passage in sorted(strengths, key=strengths.__getitem__)}
    wanted = keywords(query)
    matches = defaultdict(list)
    for (row, field), passage in best.items():
        text = corpus.text(passage[2])
        words = _matched_words(text, wanted) if passage in by_keyword else []
        matches[row].append((strengths[passage], Match(FIELDS[field], text, words)))
    return matches


def _matched_words(text: str, wanted: list[str]) -> list[str]:
    """Returns the text's words, as written, that are a keyword or else may have been meant by one."""
    from rapidfuzz.distance import OSA

    own, matched = set(terms(text)), set[str]()
    for keyword in wanted:
        matched |= own & inflections(keyword) or {
            term
            for term in own
            if term.startswith(keyword) or OSA.distance(term, keyword) <= typos_allowed(keyword)
        }
    words = (_PUNCTUATION.sub("", word) for word in text.split() if matched.intersection(terms(word)))
    return list(dict.fromkeys(words))
