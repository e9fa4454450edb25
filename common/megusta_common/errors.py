"""Defines every expected error. Each kind has an HTTP status of its own."""

from typing import Literal

FULL_INSTALL = "To train, and to read or write tables, install all of megusta: `pip install .` in its clone."


class MegustaError(Exception):
    """The user can put this right. The message names the cause, and is shown without a traceback."""


class InvalidRequest(MegustaError):
    """The request breaks the schema or a limit. The message names the field."""


class NotFound(MegustaError):
    """There is no such restaurant, photo, review or version."""


class Conflict(MegustaError):
    """The request is sound, but HOME is in no state to grant it."""


class DamagedVersion(Conflict):
    """A version's files are not those that were written, or are of a format that this release cannot read."""

    state: Literal["damaged", "older format", "newer format"] = "damaged"


class OlderVersion(DamagedVersion):
    state = "older format"


class NewerVersion(DamagedVersion):
    state = "newer format"


class StoreUnavailable(MegustaError):
    """The live store cannot be read or written: the disk is full, say. The request may be sent again."""


class StoreUnreachable(StoreUnavailable):
    """The database's server is down or cut off, as against refusing the URL. Waiting may be enough."""
