"""Splits a text into the terms that are indexed and looked up, in any script."""

import re
import unicodedata
from functools import lru_cache

from megusta_recommender.data.ids import folded_name

LONGEST_TERM = 60  # characters

# Thai, Lao, kana, Han and Hangul, whose words are not spaced or carry particles.
_UNSPACED = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are not letters to `re`
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")

# They say nothing of what is wanted. In other languages, only their being common weighs such words down.
_STOP_WORDS = (
    "a an and any are as at be by can do for from get have i in is it me my of on or some that the to"
)
_FILLERS = """
    best eat find food good great looking near nearby nice place places restaurant restaurants something
    somewhere spot want we what where which with
"""
STOP_WORDS, FILLERS = frozenset(_STOP_WORDS.split()), frozenset(_FILLERS.split())


def terms(text: str) -> list[str]:
    """Returns a text's words without case or accents, and each pair of characters of an unspaced script."""
    found = []
    for unspaced, word in _WORD.findall(_folded(text)):
        if word:
            found.append(word[:LONGEST_TERM])
        else:
            found += (unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
    return found


def name_key(text: str) -> str:
    """Returns what the spellings of a whole name share: In-N-Out and "in n out" are both innout."""
    return "".join(map("".join, _WORD.findall(_folded(text))))


def is_unspaced(term: str) -> bool:
    return bool(re.match(f"[{_UNSPACED}]", term))


@lru_cache(256)
def inflections(word: str) -> frozenset[str]:
    """Returns a word with what may be its singular or its plural, in English and most Romance languages."""
    forms = {f"{word}s", re.sub("y$", "ies", word), re.sub("ies$", "y", word), re.sub("(?<!s)s$", "", word)}
    forms |= {re.sub("(?<=[hosxz])$", "es", word), re.sub("(?<=[hosxz])es$", "", word)}
    return frozenset([word, *(form for form in forms if min(len(form), len(word)) > 2)])


def _folded(text: str) -> str:
    # Folding takes Hangul's syllables apart.
    return unicodedata.normalize("NFC", folded_name(text))
