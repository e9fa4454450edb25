"""Holds a server's settings, and checks the address that it is to listen on."""

import ipaddress
import socket
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from megusta_common.errors import MegustaError
from megusta_service.access import API_KEY, Keys


@dataclass(frozen=True)
class Settings:
    home: Path | str  # a folder, or the URL of a bucket
    host: str
    port: int  # 0 for any that is free
    workers: int
    keys: Keys
    access_log: bool = False
    database: str | None = field(default=None, repr=False)  # its URL may hold a password

    def with_free_address(self) -> Self:
        """Returns the settings with a numeric `host`, and a `port` that nothing listens on.

        Granian binds with SO_REUSEPORT, so left to itself it would share a port with another server.
        """
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            address = str(socket.getaddrinfo(self.host, None, family)[0][4][0])
            if not self.keys.full and not ipaddress.ip_address(address).is_loopback:
                raise MegustaError(f"Other machines could reach {self.host}. Set {API_KEY} to serve there.")
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, self.port))
                return replace(self, host=address, port=probe.getsockname()[1])
        except (OSError, UnicodeError) as error:
            raise MegustaError(
                f"Cannot listen on {self.host} port {self.port}: {error.args[-1]}. "
                "Choose another --port or --host."
            ) from error

    @property
    def local_address(self) -> tuple[str, int]:
        """The host and port at which this machine reaches the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port

    @property
    def url(self) -> str:
        host, port = self.local_address
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
