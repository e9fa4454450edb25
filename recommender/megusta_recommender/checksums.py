"""A version's seal: the SHA-256 of each of its files."""

import hashlib
from pathlib import Path

import msgspec

from megusta_recommender.errors import DamagedVersion
from megusta_recommender.files import flush

CHECKSUMS = "checksums.json"


def seal(folder: Path) -> None:
    """Records what the folder holds, and flushes all of it to the disk."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
    (folder / CHECKSUMS).write_bytes(msgspec.json.format(msgspec.json.encode(sums)))
    for path in *folder.rglob("*"), folder:
        flush(path)


def verify(folder: Path) -> None:
    try:
        sums = msgspec.json.decode((folder / CHECKSUMS).read_bytes(), type=dict[str, str])
        changed = [name for name, checksum in sums.items() if _checksum(folder / name) != checksum]
    except (OSError, ValueError) as error:
        raise DamagedVersion(f"Version {folder.name} is damaged: {error}") from error
    if changed:
        raise DamagedVersion(f"Version {folder.name} is damaged: {changed[0]} does not match its checksum.")


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
