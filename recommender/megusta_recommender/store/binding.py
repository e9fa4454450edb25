"""Which store is HOME's. With any other, feedback would be split in two and erased users would come back."""

import secrets
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from filelock import FileLock

from megusta_recommender.errors import Conflict
from megusta_recommender.files import replacing
from megusta_recommender.store.address import Address
from megusta_recommender.store.deletions import Deletions
from megusta_recommender.store.sqlite import SqliteStore
from megusta_recommender.store.store import Rows

if TYPE_CHECKING:
    from megusta_recommender.store.postgres import PostgresStore


class Binding(msgspec.Struct, frozen=True, omit_defaults=True):
    lineage: str  # the same in a HOME, its backups and all that is restored from them
    identity: str = ""  # of the PostgreSQL store, whose address may change; empty for SQLite
    address: str = ""  # for messages


class Stores:
    """Opens HOME's store: in the PostgreSQL database at `url`, or without one in SQLite."""

    def __init__(self, home: Path, url: str | None) -> None:
        self.home, self.address = home, Address.of(url) if url else None
        self.record, self.file = home / "store.json", home / "live.db"
        self.deletions = Deletions(home)

    def open(self) -> "SqliteStore | PostgresStore":
        """The first to be opened in a new HOME becomes its store."""
        binding = self.binding() or self._bind_first()
        store = self._postgres(binding) if binding.identity else self._sqlite()
        store.recover()
        return store

    def binding(self) -> Binding | None:
        try:
            return msgspec.json.decode(self.record.read_bytes(), type=Binding)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Conflict(f"{self.record} is damaged ({error}). Delete it and restore a backup.") from error

    def bind(self, binding: Binding) -> None:
        with replacing(self.record) as draft:
            draft.write_bytes(msgspec.json.encode(binding))

    def database(self) -> "PostgresStore":
        """The one at `url`, whoever's it is."""
        from megusta_recommender.store.postgres import PostgresStore

        assert self.address
        return PostgresStore(self.address, self.deletions)

    def fill_database(self, lineage: str, dump: Iterable[Rows]) -> Binding:
        """Makes a new store in the empty database at `url`."""
        with closing(self.database()) as database:
            database.create()
            database.fill(dump, secrets.token_hex(16))
            return Binding(lineage, database.identity, database.address.name)

    def _bind_first(self) -> Binding:
        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.record.with_suffix(".lock")):
            if not (binding := self.binding()):
                binding = Binding(secrets.token_hex(16))
                if not self.file.exists():
                    if self.address:
                        binding = self.fill_database(binding.lineage, [])
                    else:
                        self.file.touch()
                self.bind(binding)
        return binding

    def _sqlite(self) -> SqliteStore:
        if self.address:
            raise Conflict(
                f"{self.home} keeps its live store in SQLite. Leave out --database and MEGUSTA_DATABASE, "
                f"or move it there: megusta move --home {self.home} --database URL"
            )
        if not self.file.exists():
            raise Conflict(
                f"{self.file} is missing, and with it all feedback. Put it back, or run `megusta restore`. "
                f"To go on without it, delete {self.record.name} too."
            )
        return SqliteStore(self.file, self.deletions)

    def _postgres(self, binding: Binding) -> "PostgresStore":
        where = f"{self.home} keeps its live store in the PostgreSQL database {binding.address}"
        if not self.address:
            raise Conflict(f"{where}. Give its URL as --database or MEGUSTA_DATABASE.")
        if (database := self.database()).identity != binding.identity:
            database.close()
            held = "another" if database.identity else "none"
            raise Conflict(
                f"{where}, and {self.address.name} holds {held}. Check the URL, or restore a backup."
            )
        return database
