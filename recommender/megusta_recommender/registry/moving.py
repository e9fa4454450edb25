"""Moves a HOME's live store to PostgreSQL, and the rest of it into a bucket."""

from contextlib import closing

from msgspec import structs

from megusta_common.errors import Conflict, InvalidRequest
from megusta_common.progress import track
from megusta_recommender.registry.home import Home
from megusta_recommender.store import sqlite, sqlite_files


def move_store(home: Home) -> str:
    """Moves the live store to the database that `home` was given, and returns that database's name.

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
                    with closing(source.dump()) as dump:
                        moved = stores.fill_database(binding.lineage, track(dump, "Moving the store"))
                except BaseException:
                    source.mark_moved(False)
                    raise
            stores.bind(moved)
        sqlite_files.remove(stores.file)
    return stores.address.name


def move_home(home: Home, target: Home) -> None:
    """Moves a HOME that is a folder into an empty bucket. After a kill, run it again.

    The folder serves until nearly all is copied. It is then closed, and only after that does the bucket get a
    current version, so the two never both take writes.
    """
    stores, bound = home.stores, target.stores.binding()
    if not home.names():
        home.require_current_name()  # its error says what to do
    own = stores.binding()
    if bound and (not own or structs.replace(own, moved_to="") != bound):
        raise Conflict(f"{target} holds another HOME. Name a new prefix.")
    if not own or own.moved_to != target.location:
        move_store(home)
        home.open_store().close()  # for any migration
    with home.training_lock(), target.training_lock(), home.rewrite_lock():
        if not target.promoted():
            _copy(home, target)
    target.prune(keep=len(target.names()))  # for the photos that were deleted meanwhile


def _copy(home: Home, target: Home) -> None:
    binding = home.stores.binding()
    assert binding
    home.stores.user_keys().write(target.stores.secret)
    target.stores.bind(structs.replace(binding, moved_to=""))
    for name in filter(target.lacks, home.names()):
        target.add_version(home.open_verified(name).folder)
    _copy_pictures(home, target)
    with closing(target.stores.open()) as store, store.writing():  # so that no upload is under way
        home.stores.bind(structs.replace(binding, moved_to=target.location))
    _copy_pictures(home, target)
    target.stores.deletions.add(home.stores.deletions.after(0))
    target.start_at(home.promoted())


def _copy_pictures(home: Home, target: Home) -> None:
    pictures = home.photos.pictures(without=target.photos.picture_names())
    target.photos.add_pictures(track(pictures, "Copying photos"))
