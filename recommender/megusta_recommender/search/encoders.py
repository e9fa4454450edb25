"""Opens the text encoders that a version searches with, and says which texts each of them embeds."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from megusta_embeddings.text_encoder import TextEncoder
from megusta_recommender.core.arrays import Floats
from megusta_recommender.search.passages import CATEGORY, NAME, REVIEW, Passage

# The two vector spaces, which name their folders. The first is a sentence encoder's. The second is the photo
# encoder's, whose text tower knows far more of food and takes twenty times as long.
SENTENCES, CAPTIONS = "sentences", "captions"
MOST_REMEMBERED = 1024  # queries
MOST_EDITED_CAPTIONS = 200  # a search waits while they are embedded


def texts_to_embed(space: str, passages: Sequence[Passage], most: int) -> list[str]:
    """Returns distinct texts, of which `most` limits the reviews' sentences, or all of the captions.

    A name is a caption only where there is no category to say what the restaurant serves.
    """
    if space == SENTENCES:
        reviews = _distinct(passage for passage in passages if passage.field == REVIEW)[:most]
        return list(dict.fromkeys(_distinct(each for each in passages if each.field != REVIEW) + reviews))
    categories = [passage for passage in passages if passage.field == CATEGORY]
    categorised = {passage.restaurant for passage in categories}
    names = [each for each in passages if each.field == NAME and each.restaurant not in categorised]
    return _distinct(categories + names)[:most]


class SearchEncoder:
    """Embeds queries and edited restaurants' texts in one space, and remembers them. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        self._space, self._encoder = folder.name, TextEncoder(folder)
        self.key, self.embed_query = self._encoder.key, lru_cache(MOST_REMEMBERED)(self._encoder.embed_query)
        self.knows = self._encoder.knows
        self._edited: dict[str, Floats] = {}

    def embed_edited(self, passages: Sequence[Passage]) -> dict[str, Floats]:
        """Returns vectors by text, for all the passages that live edits hold now."""
        texts, known = texts_to_embed(self._space, passages, MOST_EDITED_CAPTIONS), self._edited
        new = [text for text in texts if text not in known]
        known = known | dict(zip(new, self._encoder.embed(new), strict=True))
        self._edited = vectors = {text: known[text] for text in texts}
        return vectors


def _distinct(passages: Iterable[Passage]) -> list[str]:
    return list(dict.fromkeys(passage.text for passage in passages))
