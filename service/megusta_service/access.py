"""Decides what a request may do, by its key or, on a server without keys, by where it comes from."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from werkzeug.exceptions import Forbidden, Unauthorized

from megusta_common.errors import MegustaError

API_KEY, READ_KEY = "MEGUSTA_API_KEY", "MEGUSTA_READ_KEY"

_SET_BY_PROXIES = frozenset(
    f"HTTP_{name}"
    for name in (
        "FORWARDED",
        "VIA",
        "X_FORWARDED_FOR",
        "X_FORWARDED_HOST",
        "X_FORWARDED_PORT",
        "X_FORWARDED_PROTO",
        "X_FORWARDED_SERVER",
        "X_REAL_IP",
        "CF_CONNECTING_IP",
        "TRUE_CLIENT_IP",
    )
)


class Access(IntEnum):
    """A level of access. Each level includes those below it."""

    OPEN = 0  # the probes and the console's shell
    READ = 1  # scores and lists
    FULL = 2

    def require(self, needed: "Access") -> None:
        if self >= needed:
            return
        if self is Access.OPEN:
            raise Unauthorized("The key is missing or wrong. Send the header `Authorization: Bearer KEY`.")
        raise Forbidden(f"This key can only ask for scores and lists, without `explain`. Use {API_KEY}.")


@dataclass(frozen=True)
class Keys:
    """The server's two API keys. An empty one is not set."""

    full: str = field(default="", repr=False)
    read: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.read and not self.full:
            raise MegustaError(
                f"{READ_KEY} is set but {API_KEY} is not, which would leave all open. Set both."
            )
        if self.read and self.read == self.full:
            raise MegustaError(f"{READ_KEY} must differ from {API_KEY}.")
        if not re.fullmatch("[ -~]*", self.full + self.read):
            raise MegustaError(f"{API_KEY} and {READ_KEY} travel in a header, so must be printable ASCII.")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        return cls(environment.get(API_KEY, "").strip(), environment.get(READ_KEY, "").strip())

    def grant(self, environ: dict[str, Any]) -> Access:
        """Returns the access that a WSGI request has earned by its key or its origin."""
        if not self.full:
            return _local_access(environ)
        scheme, _, key = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer" and (token := key.strip().encode()):
            if hmac.compare_digest(token, self.full.encode()):
                return Access.FULL
            if hmac.compare_digest(token, self.read.encode()):
                return Access.READ
        return Access.OPEN


def _local_access(environ: dict[str, Any]) -> Access:
    """Grants full access to a local client, but none to a proxy on this machine or a page in its browser."""
    host = environ.get("HTTP_HOST", "")
    if not _SET_BY_PROXIES.isdisjoint(environ):
        raise _needs_key("a request that came through a proxy")
    if environ["SERVER_PROTOCOL"] != "HTTP/1.1":  # the only sign of nginx's plain `proxy_pass`
        raise _needs_key("HTTP/1.0, which proxies speak")
    if not _names_loopback(host):  # as after DNS rebinding
        raise _needs_key("a Host header other than localhost or a loopback address")
    own_origin = environ.get("HTTP_ORIGIN") in (None, f"http://{host}")
    if own_origin and environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin"):
        return Access.FULL
    if environ["PATH_INFO"] == "/":  # a link to the console may be followed from anywhere
        return Access.OPEN
    raise _needs_key("a request from another site's page")


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _needs_key(cause: str) -> Forbidden:
    return Forbidden(f"A server without a key refuses {cause}. Set {API_KEY} and start it again.")
