"""Moving HOME's live store from SQLite to PostgreSQL, while it serves."""

from contextlib import closing

from megusta_embeddings.progress import track
from megusta_recommender.errors import InvalidRequest
from megusta_recommender.home import Home
from megusta_recommender.store import sqlite, sqlite_files


def move_store(home: Home) -> str:
    """To the database that `home` was given, whose name it returns.

    SQLite is closed to writes first and removed last, so a kill at any point loses nothing.
    """
    stores = home.stores
    if not stores.address:
        raise InvalidRequest("Give the PostgreSQL database to move to, as --database or MEGUSTA_DATABASE.")
    with home.training_lock():
        if (binding := stores.binding()) and binding.identity:
            stores.open().close()  # it has been moved, and this refuses any other database
        else:
            with closing(stores.database()) as database:
                database.create()  # most faults show here, before any write is refused
            with closing(Home(home.path).open_store()) as source:
                binding = stores.binding()
                assert binding and isinstance(source, sqlite.SqliteStore)
                source.mark_moved(True)
                try:
                    moved = stores.fill_database(binding.lineage, track(source.dump(), "Moving the store"))
                except BaseException:
                    source.mark_moved(False)
                    raise
            stores.bind(moved)
        sqlite_files.remove(stores.file)
    return stores.address.name
