"""Binds HOME to one store. With any other, feedback would be split and erased users would come back."""

import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from filelock import FileLock

from megusta_common.errors import Conflict, MegustaError, StoreUnavailable
from megusta_common.files import atomic_write
from megusta_recommender.store.deletions import DeletionLog
from megusta_recommender.store.migrating import KnownIds, Rekeying, is_outdated, refuse_newer
from megusta_recommender.store.schema import REVISION
from megusta_recommender.store.sqlite import SqliteStore
from megusta_recommender.store.sqlite_files import journal_of
from megusta_recommender.store.store import REPLACED, Store, TableRows
from megusta_recommender.store.user_keys import SECRET, UserKeys, require_secret

if TYPE_CHECKING:
    from megusta_recommender.store.postgres import Address, PostgresStore

SETTLING_SECONDS = 1.0  # for which a replaced HOME is left alone, as it may be half copied


class Binding(msgspec.Struct, frozen=True, omit_defaults=True):
    """Holds the content of `store.json`, which names HOME's store."""

    lineage: str  # the same in a HOME, its backups and all that is restored from them
    identity: str = ""  # of the PostgreSQL store, whose address may change; empty for SQLite
    address: str = ""  # for messages
    moved_to: str = ""  # the URL of the bucket that has taken this folder's place


def _parse_address(url: str) -> "Address":
    try:
        from megusta_recommender.store.postgres import Address
    except ImportError:
        raise MegustaError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
    return Address.parse(url)


class Stores:
    """Opens HOME's store: in the PostgreSQL database at `url`, or without one in SQLite."""

    def __init__(self, home: Path, url: str | None, trained_ids: Callable[[], KnownIds]) -> None:
        """`trained_ids` gives the ids in HOME's versions, for a migration."""
        self.home, self.address = home, _parse_address(url) if url else None
        self.record, self.file, self.secret = home / "store.json", home / "live.db", home / SECRET
        self.deletions, self.location = DeletionLog(home), str(home)
        self.share: Callable[[Binding], None] = lambda _: None  # tells other machines of a new binding
        self._trained_ids, self._lock = trained_ids, FileLock(home / "store.lock")

    def open(self) -> "SqliteStore | PostgresStore":
        """Opens, checks and migrates the store. The first to be opened in a new HOME becomes its store."""
        binding = self.binding() or self._bind_first()
        self.refuse_moved()
        store = self._postgres(binding) if binding.identity else self._sqlite()
        try:
            refuse_newer(store.revision)
            if store.revision != REVISION:
                self._create_secret()
            store.user_key = self.user_keys()
            self.require_matching(store.user_key)
            if store.revision:
                require_secret(store.user_key, store.sample_keys(), "the live store")
                store.record_deletions()
            logged = (deletion.tombstone for deletion in self.deletions.after(0))
            if store.revision != REVISION or any(map(is_outdated, logged)):
                self._migrate(store)
            store.recover()
        except BaseException:
            store.close()
            raise
        return store

    def refuse_moved(self) -> None:
        if (binding := self.binding()) and binding.moved_to:
            raise Conflict(f"{self.home} was moved. Use --home {binding.moved_to}")

    def user_keys(self) -> UserKeys:
        """Reads HOME's secret, and refuses a HOME that has lost it."""
        if user_keys := UserKeys.read(self.secret):
            return user_keys
        raise Conflict(
            f"{self.location}/{SECRET} is missing. Without it no user can be found in the live store, and "
            "erased ones would come back. Put it back, or run `megusta restore`."
        )

    def require_matching(self, user_keys: UserKeys | None) -> None:
        """Refuses recorded deletions of users whom these keys cannot name."""
        keys = (deletion.tombstone.user_key for deletion in self.deletions.after(0))
        require_secret(user_keys, keys, self.deletions.file)

    def require_settled(self, *others: Path) -> None:
        """Refuses a HOME that is gone or is still being put back, where opening would make a new store."""
        changed = self._last_changed(others)
        if 0 <= (age := time.time() - changed) < SETTLING_SECONDS:
            time.sleep(SETTLING_SECONDS - age)
            if self._last_changed(others) > changed:
                raise StoreUnavailable(f"{REPLACED} The new one is still being written.")

    def binding(self) -> Binding | None:
        """Reads `store.json`, or returns None for a HOME that has no store yet."""
        try:
            return msgspec.json.decode(self.record.read_bytes(), type=Binding)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise Conflict(f"{self.record} is damaged ({error}). Delete it and restore a backup.") from error

    def bind(self, binding: Binding) -> None:
        self.share(binding)
        with atomic_write(self.record) as draft:
            draft.write_bytes(msgspec.json.encode(binding))

    def database(self) -> "PostgresStore":
        """Connects to the database at `url`, whichever HOME it belongs to."""
        from megusta_recommender.store.postgres import PostgresStore

        assert self.address
        return PostgresStore(self.address, self.deletions)

    def fill_database(self, lineage: str, dump: Iterable[TableRows]) -> Binding:
        """Makes a new store in the empty database at `url`."""
        with closing(self.database()) as database:
            database.create()
            database.fill(dump, secrets.token_hex(16))
            return Binding(lineage, database.identity, database.address.name)

    def _last_changed(self, others: Iterable[Path]) -> float:
        try:
            changed = [file.stat().st_ctime for file in (self.record, *others)]
            if not self.address:
                unopened = self.file.stat().st_ctime  # in use, it changes with each checkpoint
                changed += [] if journal_of(self.file)[1].exists() else [unopened]
        except OSError as error:
            raise StoreUnavailable(f"{REPLACED} {error.filename} is missing. Restore a backup.") from error
        return max(changed)

    def _bind_first(self) -> Binding:
        self.home.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if not (binding := self.binding()):
                binding = Binding(secrets.token_hex(16))
                self._create_secret()
                if not self.file.exists():
                    if self.address:
                        binding = self.fill_database(binding.lineage, [])
                    else:
                        self.file.touch()
                self.bind(binding)
        return binding

    def _create_secret(self) -> None:
        with self._lock:
            if not self.secret.exists():
                self.require_matching(None)
                UserKeys.random().write(self.secret)

    def _migrate(self, store: Store) -> None:
        """Converts the deletion log first, as finding its padded ids takes the store's ids as they were."""
        with self._lock:
            known = self._trained_ids()
            tombstones = {deletion.tombstone for deletion in self.deletions.after(0)}
            if store.revision:
                known.users.update(store.user_ids())
                known.restaurants.update(store.restaurant_ids())
                tombstones |= store.tombstones()
            rekeying = Rekeying(store.user_key, known, tombstones)
            self.deletions.convert(rekeying.tombstone)
            store.migrate(rekeying)
            store.scrub()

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
        where = f"{self.location} keeps its live store in the PostgreSQL database {binding.address}"
        if not self.address:
            raise Conflict(f"{where}. Give its URL as --database or MEGUSTA_DATABASE.")
        if (database := self.database()).identity != binding.identity:
            database.close()
            found = "another" if database.identity else "none"
            raise Conflict(
                f"{where}, and {self.address.name} holds {found}. Check the URL, or restore a backup."
            )
        database.is_bound = lambda: self._is_bound_to(binding)
        return database

    def _is_bound_to(self, binding: Binding) -> bool:
        try:
            return self.binding() == binding
        except (OSError, Conflict):
            return False
