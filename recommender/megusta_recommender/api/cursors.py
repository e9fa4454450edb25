"""Writes and reads cursors. One holds a hash of every restaurant shown so far, so no server keeps any state.

A page is the best of those that have not been shown, whichever version and events there are by then.
"""

import hmac
import struct
import time
from base64 import urlsafe_b64decode
from binascii import b2a_base64
from typing import NamedTuple, Self

import msgspec

from megusta_common.errors import InvalidRequest
from megusta_recommender.core.arrays import Rows
from megusta_recommender.data.ids import HASH_BYTES
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.schemas.requests import MOST_ITEMS, ListRequest
from megusta_recommender.store.user_keys import SIGNATURE_BYTES, UserKeys

LIFETIME_HOURS = 24
_ISSUED = struct.Struct("<I")  # in minutes since 1970
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_AGAIN = "Ask for the first page again - at `$.cursor`"


class Paging(NamedTuple):
    """Holds where in its list a request is."""

    limit: int
    hashes: bytes  # of the restaurants on the pages before
    subject: bytes  # what must be the same on every page
    keys: UserKeys

    @classmethod
    def of(cls, request: ListRequest, subject: object, keys: UserKeys) -> Self:
        """Checks the request's cursor. `subject` tells its list from others with the same filters."""
        filters = request.city, request.categories, request.exclude_categories, request.attributes
        bound = msgspec.json.encode((subject, request.user_id, filters, request.price))
        if request.cursor is None:
            return cls(request.limit, b"", bound, keys)
        try:
            content = urlsafe_b64decode(request.cursor + "==")
        except ValueError:
            content = b""
        signed = content[SIGNATURE_BYTES:]
        if not request.cursor.isascii() or not hmac.compare_digest(
            request.cursor, _sealed(signed, bound, keys)
        ):
            raise InvalidRequest(
                f"This cursor is not the `next` of this list: it was altered, or has come with another user "
                f"or other filters. {_AGAIN}"
            )
        if time.time() / 60 - _ISSUED.unpack_from(signed)[0] > LIFETIME_HOURS * 60:
            raise InvalidRequest(f"This cursor is stale, being over {LIFETIME_HOURS} hours old. {_AGAIN}")
        hashes = signed[_ISSUED.size :]
        return cls(min(request.limit, MOST_ITEMS - len(hashes) // HASH_BYTES), hashes, bound, keys)

    @property
    def depth(self) -> int:
        return len(self.hashes) // HASH_BYTES

    def seen(self, snapshot: Snapshot) -> list[int]:
        """Returns the rows of the restaurants on the pages before."""
        return snapshot.id_hashes.rows_of(self.hashes) if self.hashes else []

    def next(self, snapshot: Snapshot, rows: Rows) -> str | None:
        """Returns the cursor of the page after these rows, or None if the list may go no deeper."""
        if self.depth + len(rows) >= MOST_ITEMS:
            return None
        shown = snapshot.id_hashes.take(rows).tobytes()
        return _sealed(_ISSUED.pack(int(time.time() / 60)) + self.hashes + shown, self.subject, self.keys)


def _sealed(signed: bytes, subject: bytes, keys: UserKeys) -> str:
    signature = keys.signature(b"%d:%b%b" % (len(subject), subject, signed))
    return b2a_base64(signature + signed).translate(_URL_SAFE, b"=\n").decode()
