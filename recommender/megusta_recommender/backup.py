"""A consistent copy of HOME and its store, taken while it serves and trains."""

import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from megusta_embeddings.progress import track
from megusta_recommender.errors import InvalidRequest
from megusta_recommender.files import replacing
from megusta_recommender.home import Home
from megusta_recommender.store.binding import Binding

ORIGIN = "origin.json"


class Origin(msgspec.Struct, frozen=True):
    """Where a restore looks for the deletions made since."""

    home: str
    binding: Binding


def back_up(home: Home, file: Path) -> None:
    """Writes a tar file of a HOME in SQLite. The vector cache is left out: it can be made again."""
    if file.resolve().is_relative_to(home.path.resolve()):
        raise InvalidRequest(f"{file} is inside HOME, where it would be lost with it. Write it elsewhere.")
    if file.is_dir() or not file.parent.is_dir():
        raise InvalidRequest(f"Cannot write {file}: name a file in a folder that exists.")
    home.refuse_newer()
    # In this order, each part is as new as the one before it needs. Open versions cannot be pruned.
    pointer = home.pointer_bytes()
    current = home.current()
    versions = {version.name: version for version in [current, *home.readable_versions()]}
    with replacing(file) as draft, tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        copy = Home(Path(scratch))
        copy.pointer.write_bytes(pointer)
        with closing(home.stores.open()) as store:
            store.copy_to(copy.stores.file)
        binding = home.stores.binding()
        assert binding
        copy.stores.bind(Binding(binding.lineage))
        (copy.path / ORIGIN).write_bytes(msgspec.json.encode(Origin(str(home.path), binding)))
        draft.touch(mode=0o600)
        with tarfile.open(draft, "w", dereference=True) as archive:
            for version in track(versions.values(), "Copying versions"):
                archive.add(version.folder, version.folder.relative_to(home.path))
            for path in track(home.photos.pictures(), "Copying photos"):
                with suppress(FileNotFoundError):  # deleted since, as the deletions below will say
                    archive.add(path, path.relative_to(home.path))
            copy.stores.deletions.add(home.stores.deletions.after(0))
            stores = copy.stores
            # The origin is last, so that a file which was cut short lacks it.
            for path in copy.pointer, stores.file, stores.record, stores.deletions.file, copy.path / ORIGIN:
                archive.add(path, path.name)
