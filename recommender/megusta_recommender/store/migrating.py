"""Brings a store up to this release's tables.

Release 0.1.0 named users by a plain hash and did not trim ids, so its rows also need `Rekeying`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, inspect, text

from megusta_common.errors import Conflict
from megusta_recommender.data.ids import PADDING, normalised_id
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.schema import REVISION
from megusta_recommender.store.user_keys import UserKeys, key_prefix, plain_hash

_USUAL_PADDING = [
    *((character, "") for character in PADDING),
    *(("", character) for character in PADDING),
    *((" ", " "), ("", "  "), ("", "\r\n")),
]


class KnownIds(NamedTuple):
    """Holds the ids that the versions, the store or both have, spelled as they have them."""

    users: set[str]
    restaurants: set[str]
    change: int = 0  # the last that any version holds


def is_padded(id_: str) -> bool:
    return normalised_id(id_) != id_


def is_plain_hash(key: str) -> bool:
    return bool(key) and not key_prefix(key)


def is_outdated(tombstone: Tombstone) -> bool:
    """Tells whether a tombstone still names its user or restaurant as release 0.1.0 did."""
    return is_plain_hash(tombstone.user_key) or is_padded(tombstone.restaurant_id)


class Rekeying:
    """Converts the user keys and tombstones of release 0.1.0 to today's."""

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
        return self._user_keys.from_hash(bytes.fromhex(old)) if is_plain_hash(old) else old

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


def revision(connection: Connection) -> str | None:
    """Returns the revision of the store's tables, or None for a database without them."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(text("SELECT version_num FROM alembic_version")))


def refuse_newer(found: str | None) -> None:
    if found and int(found) > int(REVISION):
        raise Conflict("The live store was written by a newer megusta. Upgrade this one.")


def migrate(connection: Connection, rekeying: Rekeying | None = None) -> None:
    """Runs the migrations that the store lacks. One that has rows of release 0.1.0 needs `rekeying`."""
    if revision(connection) == REVISION:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "rekeying": rekeying})
    config.set_main_option("script_location", "megusta_recommender.store:migrations")
    command.upgrade(config, REVISION)
