"""What makes two spellings one id, or one name. DATA, requests and the live store all go by this."""

import re
import unicodedata
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

HASH_BYTES = 5  # among a million restaurants, a given one shares its hash once in a million times

PADDING = (
    " \t\r\n\0\xa0\u200b\u3000\ufeff"  # what typing, pasting and fixed-width exports leave around a text
)
# Unicode takes a stroke for part of the letter, where a keyboard without it takes it for an accent.
_STROKED = str.maketrans("đħıłø", "dhilo")


def normalised_id(id_: str) -> str:
    """The id without padding, and with each accent in its one-character form (NFC)."""
    return unicodedata.normalize("NFC", id_).strip(PADDING)


def hash_ids(ids: Iterable[str]) -> NDArray[np.void]:
    """Returns a short hash of each id."""
    digests = (blake2b(id_.encode(), digest_size=HASH_BYTES).digest() for id_ in ids)
    return np.frombuffer(b"".join(digests), f"V{HASH_BYTES}")


def hash_numbers(hashes: NDArray[np.void]) -> NDArray[np.int64]:
    """Returns such hashes as numbers."""
    digits = np.zeros((len(hashes), 8), np.uint8)
    digits[:, :HASH_BYTES] = hashes.view(np.uint8).reshape(-1, HASH_BYTES)
    return digits.view("<i8").ravel()


def unaccented(text: str) -> str:
    """The text in lower case, without accents or apostrophes."""
    return re.sub("['\u2019\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())


def folded_name(name: str) -> str:
    """What all spellings of a city or a category share: Gijón is gijon, and St.-Étienne is st etienne."""
    return " ".join(re.sub("[-.\u2010-\u2015]", " ", unaccented(name).translate(_STROKED)).split())
