"""Migrates the ids of release 0.1.0, which named users by a plain hash and did not trim ids."""

from collections.abc import Iterator
from typing import NamedTuple

from megusta_recommender.data.ids import PADDING, normalised_id
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.user_keys import UserKeys, plain_hash, secret_id_of

_USUAL_PADDING = [
    *((character, "") for character in PADDING),
    *(("", character) for character in PADDING),
    *((" ", " "), ("", "  "), ("", "\r\n")),
]


class KnownIds(NamedTuple):
    """What the versions, the store or both hold, spelled as they have it."""

    users: set[str]
    restaurants: set[str]
    change: int = 0  # the last that any version holds


def is_padded(id_: str) -> bool:
    return normalised_id(id_) != id_


def is_plain_hash(key: str) -> bool:
    return bool(key) and not secret_id_of(key)


def is_outdated(tombstone: Tombstone) -> bool:
    return is_plain_hash(tombstone.user_key) or is_padded(tombstone.restaurant_id)


class Rekeying:
    def __init__(self, user_keys: UserKeys, known: KnownIds, tombstones: set[Tombstone]) -> None:
        """A tombstone has no id, so padded ones are found among the known ids and their usual paddings."""
        self._user_keys, self.known = user_keys, known
        self._trimmed = {plain_hash(id_).hex(): normalised_id(id_) for id_ in known.users if is_padded(id_)}
        if unmatched := set(filter(is_plain_hash, (tombstone.user_key for tombstone in tombstones))):
            self._trimmed |= {hashed: id_ for hashed, id_ in _paddings(known.users) if hashed in unmatched}

    def was_padded(self, key: str) -> bool:
        return key in self._trimmed

    def key(self, old: str) -> str | None:
        """Returns None for a user whose id was nothing but padding, and whom no request could now erase."""
        if (trimmed := self._trimmed.get(old)) is not None:
            return self._user_keys(trimmed) if trimmed else None
        return self._user_keys.of_hash(bytes.fromhex(old)) if is_plain_hash(old) else old

    def tombstone(self, old: Tombstone) -> Tombstone | None:
        key, restaurant_id = self.key(old.user_key), normalised_id(old.restaurant_id)
        if key is None or (old.restaurant_id and not restaurant_id):
            return None
        if not key and is_padded(old.restaurant_id) and restaurant_id in self.known.restaurants:
            return None  # it deleted a duplicate, and must not take the restaurant itself
        return Tombstone(key, restaurant_id, old.photo_id)


def _paddings(user_ids: set[str]) -> Iterator[tuple[str, str]]:
    for user_id in set(map(normalised_id, user_ids)):
        for before, after in _USUAL_PADDING:
            yield plain_hash(before + user_id + after).hex(), user_id
