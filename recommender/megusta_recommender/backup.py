"""A consistent copy of HOME, taken while it serves and trains."""

import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from megusta_embeddings.progress import track
from megusta_recommender.errors import InvalidRequest
from megusta_recommender.files import replacing
from megusta_recommender.home import Home
from megusta_recommender.store.store import Store


def back_up(home: Home, file: Path) -> None:
    """Writes a tar file that unpacks into a HOME. The vector cache is left out: it can be made again."""
    if file.resolve().is_relative_to(home.path.resolve()):
        raise InvalidRequest(f"{file} is inside HOME, where it would be lost with it. Write it elsewhere.")
    if file.is_dir() or not file.parent.is_dir():
        raise InvalidRequest(f"Cannot write {file}: name a file in a folder that exists.")
    # In this order, each part is as new as the one before it needs. Open versions cannot be pruned.
    current = home.current()
    pointer = home.pointer_bytes()
    versions = {version.name: version for version in [current, *home.readable_versions()]}
    with replacing(file) as draft, tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        copy = Home(Path(scratch))
        copy.pointer.write_bytes(pointer)
        with closing(Store(home.database)) as store:
            store.copy_to(copy.database)
        photos = [*home.photos.uploads.glob("*/*.jpg"), *home.photos.thumbnails.glob("*/*.jpg")]
        draft.touch(mode=0o600)
        with tarfile.open(draft, "w") as archive:
            for path in copy.pointer, copy.database:
                archive.add(path, path.name)
            for version in track(versions.values(), "Copying versions"):
                archive.add(version.folder, version.folder.relative_to(home.path))
            for path in track(photos, "Copying photos"):
                with suppress(FileNotFoundError):  # deleted since, and it may stay so
                    archive.add(path, path.relative_to(home.path))
