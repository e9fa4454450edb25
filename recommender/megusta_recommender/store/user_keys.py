"""Makes the keys that stand for users wherever an id must not outlive an erasure.

A key is a hash of the id under HOME's secret, so without that file no id can be found by guessing. Each key
begins with the id of its secret, so a key of another secret is noticed, and never taken for a stranger's.
"""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Self

from megusta_common.errors import Conflict
from megusta_common.files import atomic_write
from megusta_recommender.data.ids import normalised_id

SECRET = "secret.key"
SIGNATURE_BYTES = 12
_SECRET_BYTES = 32


def plain_hash(user_id: str) -> bytes:
    """Returns the hash that the secret is applied to, so one on record can be keyed without its id."""
    return blake2b(user_id.encode(), digest_size=16).digest()


def key_prefix(key: str) -> str:
    """Returns the id of the secret that made a key, or "" for a plain hash and for no key."""
    return key.rpartition("-")[0]


class UserKeys:
    """Turns a user's id into their key, which has 32 characters."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._hasher = blake2b(key=secret, digest_size=12)
        self.secret_id = self._hasher.hexdigest()[:7]
        self._signer = blake2b(key=secret, digest_size=SIGNATURE_BYTES, person=b"signature")

    def __call__(self, user_id: str) -> str:
        return self.from_hash(plain_hash(normalised_id(user_id)))

    def from_hash(self, hashed: bytes) -> str:
        hasher = self._hasher.copy()
        hasher.update(hashed)
        return f"{self.secret_id}-{hasher.hexdigest()}"

    def signature(self, message: bytes) -> bytes:
        """Returns a code that only a process with this secret can make."""
        signer = self._signer.copy()
        signer.update(message)
        return signer.digest()

    @classmethod
    def random(cls) -> Self:
        return cls(secrets.token_bytes(_SECRET_BYTES))

    @classmethod
    def read(cls, file: Path) -> Self | None:
        """Reads the secret, or returns None if there is no such file."""
        try:
            return cls.parse(file.read_bytes(), file)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Conflict(
                f"{file} cannot be read: {error.strerror}. Run as the user who owns it."
            ) from error

    @classmethod
    def parse(cls, content: bytes, holder: object) -> Self:
        with suppress(ValueError):
            if len(secret := bytes.fromhex(content.decode())) == _SECRET_BYTES:
                return cls(secret)
        raise Conflict(f"{holder} is damaged. Delete it and restore a backup.")

    def write(self, file: Path) -> None:
        with atomic_write(file) as draft:
            draft.touch(mode=0o600)
            draft.write_text(f"{self._secret.hex()}\n")


def require_secret(user_keys: UserKeys | None, keys: Iterable[str], holder: object) -> None:
    """Refuses keys that were made with another secret, as their users' deletions would be missed."""
    if {key_prefix(key) for key in keys} - {"", user_keys.secret_id if user_keys else ""}:
        raise Conflict(
            f"The users in {holder} cannot be matched, so erased ones would come back. They were recorded "
            f"with {'another' if user_keys else 'a'} {SECRET}{'' if user_keys else ' that is not here'}. "
            "Put that file in HOME. It is in the HOME that recorded them, and in its backups."
        )
