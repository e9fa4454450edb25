"""Takes a consistent copy of HOME and its store, while it serves and trains."""

import io
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec

from megusta_common.errors import InvalidRequest
from megusta_common.files import atomic_write, draft_of, private_file
from megusta_common.progress import track
from megusta_recommender.registry.home import Home
from megusta_recommender.store.binding import Binding

ORIGIN = "origin.json"


class Origin(msgspec.Struct, frozen=True):
    """The HOME that a backup is of, where a restore looks for the deletions made since."""

    home: str
    binding: Binding


def back_up(home: Home, file: Path) -> None:
    """Writes a tar file of a HOME in SQLite. The vector cache is left out: it can be made again."""
    if file.resolve().is_relative_to(home.path.resolve()):
        raise InvalidRequest(f"{file} is inside HOME, where it would be lost with it. Write it elsewhere.")
    if file.is_dir() or not file.parent.is_dir():
        raise InvalidRequest(f"Cannot write {file}: name a file in a folder that exists.")
    home.refuse_newer()
    home.open_store().close()  # any migration comes before the versions are opened
    # In this order, each part is as new as the one before it needs. Open versions cannot be pruned.
    pointer = home.pointer_bytes()
    current = home.current()
    versions = {version.name: version for version in [current, *home.readable_versions()]}
    draft = draft_of(file)
    with home.unfinished_backups.folder(draft) as scratch, atomic_write(file, draft):
        copy = Home(scratch)
        stores = copy.stores
        copy.pointer.write_bytes(pointer)
        with closing(home.open_store()) as store:
            store.copy_to(stores.file)
            store.user_key.write(stores.secret)
        binding = home.stores.binding()
        assert binding
        stores.bind(Binding(binding.lineage))
        (scratch / ORIGIN).write_bytes(msgspec.json.encode(Origin(home.location, binding)))
        with (
            private_file(draft) as stream,
            tarfile.open(fileobj=stream, mode="w", dereference=True) as archive,
        ):
            archive.add(stores.file, stores.file.name)
            stores.file.unlink()  # at once, so that a kill seldom leaves it
            for version in track(versions.values(), "Copying versions"):
                with home.folders.read_lock():
                    archive.add(version.folder, version.folder.relative_to(home.path))
            for kind, digest, content in track(home.photos.pictures(), "Copying photos"):
                member = tarfile.TarInfo(f"{kind}/{digest[:2]}/{digest}.jpg")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            home.refresh()  # for the deletions that took any of them meanwhile
            stores.deletions.add(home.stores.deletions.after(0))
            # The origin is last, so that a file which was cut short lacks it.
            for path in copy.pointer, stores.secret, stores.record, stores.deletions.file, scratch / ORIGIN:
                archive.add(path, path.name)
