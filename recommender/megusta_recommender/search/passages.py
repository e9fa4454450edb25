"""Cuts what is written about restaurants into passages: a name, a category, or one sentence."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from megusta_recommender.data.dataset import Restaurant

Field = Literal["name", "category", "description", "review"]
FIELDS: tuple[Field, ...] = ("name", "category", "description", "review")  # their numbers are stored
NAME, CATEGORY, DESCRIPTION, REVIEW = range(len(FIELDS))
LONGEST_PASSAGE = 240  # characters

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")


class Passage(NamedTuple):
    text: str
    restaurant: int
    field: int
    author: str = ""  # of a review, the user's key


def listing_passages(restaurants: Iterable[tuple[int, Restaurant]]) -> list[Passage]:
    """Returns the passages of restaurants, given with their rows."""
    passages: list[Passage] = []
    for row, restaurant in restaurants:
        passages += (Passage(category, row, CATEGORY) for category in restaurant.categories)
        passages += [Passage(restaurant.name, row, NAME)] if restaurant.name else []
        passages += (Passage(text, row, DESCRIPTION) for text in sentences(restaurant.description or ""))
    return passages


def sentences(text: str) -> Iterator[str]:
    """Yields each distinct sentence of a text, a long one in parts."""
    for sentence in dict.fromkeys(map(str.strip, _SENTENCE_END.split(text))):
        if len(sentence) > LONGEST_PASSAGE:
            yield from textwrap.wrap(sentence, LONGEST_PASSAGE)
        elif any(map(str.isalnum, sentence)):
            yield sentence
