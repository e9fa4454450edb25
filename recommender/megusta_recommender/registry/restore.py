"""Restores a HOME from a backup.

A restore replaces nothing, and nothing that was deleted since the backup returns.
"""

import re
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from megusta_common.errors import Conflict, InvalidRequest, MegustaError
from megusta_common.files import flush
from megusta_common.progress import log, track
from megusta_recommender.registry.backup import ORIGIN, Origin
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.locations import open_home
from megusta_recommender.registry.photo_files import THUMBNAILS, UPLOADS, Picture
from megusta_recommender.store import sqlite_files
from megusta_recommender.store.binding import Binding
from megusta_recommender.store.user_keys import SECRET, UserKeys, require_secret

_PICTURE = re.compile(rf"({UPLOADS}|{THUMBNAILS})/../([0-9a-f]{{64}})\.jpg")


def restore(file: Path, home: Home) -> None:
    """Restores into a new folder, or into the HOME that the backup is of. After a kill, run it again."""
    with home.workspace("backup") as folder:
        backup, origin = Home(folder), _unpack(file, folder)
        home.stores.refuse_moved()
        own = home.stores.binding()
        if own.lineage != origin.binding.lineage if own else home.names() and not _is_at(home, origin):
            raise Conflict(f"{file} is a backup of another HOME than {home}. Name a new folder.")
        old = _source_home(origin)
        homes = [home, backup, *filter(None, [old])]
        user_keys = _shared_secret(homes, file)
        _warn_of_missing_deletions(home, own is not None, old)
        # The backup's store is migrated in its own folder, if it must be, and needs both there too.
        deletions = {deletion for each in homes for deletion in each.stores.deletions.after(0)}
        for stores in home.stores, backup.stores:
            if user_keys and not stores.secret.exists():
                user_keys.write(stores.secret)
            stores.deletions.add(sorted(deletions.difference(stores.deletions.after(0))))
        # A version that HOME no longer needs was pruned, and erased users with it.
        if wanted := home.promoted()[-2:]:
            with closing(backup.stores.open()) as store:
                wanted += store.tested_versions()
        else:
            wanted = backup.names()
        versions = [backup.open_verified(name).folder for name in backup.names() if name in wanted]
        if home.stores.address:
            _restore_database(backup, home, own, origin, old)
        else:
            _restore_sqlite(backup, home, own)
        home.photos.add_pictures(_pictures_in(file))
        for version in versions:
            if home.lacks(version.name):
                home.add_version(version)
        home.start_at(backup.promoted())
    home.prune(keep=len(home.names()))  # for the photos that were deleted since


def _unpack(file: Path, folder: Path) -> Origin:
    """Unpacks all but the photos, which go straight into HOME later."""
    try:
        with tarfile.open(file) as archive:
            for member in track(archive, "Unpacking"):
                # Python has a filter for this only from 3.11.4.
                path = (folder / member.name).resolve()
                if not path.is_relative_to(folder.resolve()) or not (member.isfile() or member.isdir()):
                    raise ValueError(f"it holds {member.name!r}, which is no file of a HOME")
                if not _PICTURE.fullmatch(member.name) and (content := archive.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as copy:
                        shutil.copyfileobj(content, copy)
        origin = msgspec.json.decode((folder / ORIGIN).read_bytes(), type=Origin)
    except (tarfile.TarError, EOFError, ValueError, FileNotFoundError) as error:
        raise InvalidRequest(f"{file} is not a whole backup: {str(error).splitlines()[0]}") from error
    for path in folder.rglob("*"):
        flush(path)
    return origin


def _pictures_in(file: Path) -> Iterator[Picture]:
    with tarfile.open(file) as archive:
        for member in track(archive, "Restoring photos"):
            if (name := _PICTURE.fullmatch(member.name)) and (content := archive.extractfile(member)):
                yield Picture(name[1], name[2], content.read())


def _is_at(home: Home, origin: Origin) -> bool:
    return home.path.resolve() == Path(origin.home).resolve()


def _source_home(origin: Origin) -> Home | None:
    """Returns the HOME that was backed up, if it is still where it was."""
    with suppress(OSError, MegustaError):
        old = open_home(origin.home, versions=False)
        if (binding := old.stores.binding()) and binding.moved_to:
            old = open_home(binding.moved_to, versions=False)
        if (binding := old.stores.binding()) and binding.lineage == origin.binding.lineage:
            return old
    return None


def _shared_secret(homes: list[Home], file: Path) -> UserKeys | None:
    """Returns the secret that the HOME to fill, the backup and any source HOME must share.

    Only early backups have none.
    """
    own, in_backup, *others = (UserKeys.read(each.stores.secret) for each in homes)
    if own and in_backup and own.secret_id != in_backup.secret_id:
        raise Conflict(
            f"{file} has another {SECRET} than {homes[0]}, so their users cannot be matched. "
            "Restore a backup of this HOME, or name a new folder."
        )
    user_keys = next(filter(None, (own, in_backup, *others)), None)
    for each in homes:
        each.stores.require_matching(user_keys)
    return user_keys


def _warn_of_missing_deletions(home: Home, is_repair: bool, old: Home | None) -> None:
    file = home.stores.deletions.file
    if old and old.stores.deletions.file.exists():
        return
    if not file.exists():
        log.warning(
            "Could not check for deletions made after this backup, as its HOME's %s was not found. Unless "
            "the live store has survived, users who were erased since are back. If you have a copy of that "
            "file, put it in %s and run this again. If not, make those deletions again.",
            file.name,
            home,
        )
    elif not is_repair:
        log.info(
            "Deletions are taken from %s. Make again any that came after that copy.", f"{home}/{file.name}"
        )


def _restore_sqlite(backup: Home, home: Home, own: Binding | None) -> None:
    stores = home.stores
    if own and own.identity:
        raise Conflict(f"{home} keeps its live store in PostgreSQL. Give --database, or a new folder.")
    if stores.file.exists():
        log.info("Kept %s, which is newer than the backup's.", stores.file)
    else:
        sqlite_files.remove(stores.file)
        _move_if_missing(backup.stores.file, stores.file)
        log.info("The live store is the backup's, in SQLite.")
    _move_if_missing(backup.stores.record, stores.record)


def _restore_database(
    backup: Home, home: Home, own: Binding | None, origin: Origin, old: Home | None
) -> None:
    stores = home.stores
    if stores.file.exists():
        raise Conflict(f"{home} keeps its live store in SQLite. Leave out --database, or name a new folder.")
    with closing(stores.database()) as database:
        identity, name = database.identity, database.address.name
        keys = database.sample_keys() if identity else []
    if identity and identity == (binding := own or origin.binding).identity:
        if old and not own:
            raise Conflict(f"{name} is in use by {old}. Restore into that, or give an empty database.")
        require_secret(UserKeys.read(stores.secret), keys, name)
        log.info("Kept the store in %s, which is newer than the backup's.", name)
    else:
        with closing(backup.stores.open()) as source:
            source.user_key.write(stores.secret)  # that of an early backup was made just now
            binding = stores.fill_database(
                origin.binding.lineage, track(source.dump(), "Filling the database")
            )
    stores.bind(binding)


def _move_if_missing(source: Path, target: Path) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        flush(target.parent)
