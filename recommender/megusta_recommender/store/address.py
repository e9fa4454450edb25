"""A PostgreSQL URL. Its password goes to the driver and nowhere else."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from megusta_common.errors import MegustaError

_SHAPE = re.compile(r"postgres(?:ql)?(?:\+psycopg)?://((?:[^@/]*@)?[^@]*)")
_DEFAULTS = {
    "connect_timeout": 5,
    "application_name": "megusta",
    # So that a network which drops packets fails a statement within half a minute.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


@dataclass(frozen=True)
class Address:
    name: str  # fit to show
    parameters: dict[str, Any] = field(repr=False)  # libpq's

    @classmethod
    def of(cls, url: str) -> Self:
        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict
        except ImportError:
            raise MegustaError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None

        # libpq's own complaints quote the URL, and it would take part of a password with @ or / for a host.
        malformed = MegustaError(
            "The database must be given as postgresql://USER:PASSWORD@HOST:PORT/NAME. "
            "Within a part, write @ as %40, / as %2F and % as %25."
        )
        if not (shaped := _SHAPE.fullmatch(url.strip())):
            raise malformed
        try:
            given = conninfo_to_dict(f"postgresql://{shaped[1]}")
        except (ProgrammingError, UnicodeError):
            raise malformed from None
        if not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):  # USER:PASSWORD with no host after it
            raise malformed
        server = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        return cls(f"{server}/{given.get('dbname', '')}", {**_DEFAULTS, **given, "client_encoding": "utf8"})
