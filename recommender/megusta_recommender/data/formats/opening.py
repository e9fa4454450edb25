"""Opens a file, unpacks it as it is read, and refuses it as soon as it expands beyond reason."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from megusta_recommender.data.errors import DataError

MOST_EXPANSION = 100  # tables pack 3 to 30 times
FREE_BYTES = 16 << 20  # that anything may expand to
DAMAGE = EOFError, NotImplementedError, OSError, LZMAError, BadZipFile, zlib.error, pa.ArrowException
UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}


def check_expansion(name: str, packed: int, expanded: int) -> None:
    if expanded > FREE_BYTES + MOST_EXPANSION * packed:
        raise DataError(
            f"{name} expands to more than {MOST_EXPANSION} times its size, which is the limit. "
            "If it is what it should be, save it uncompressed."
        )


class BoundedStream(io.RawIOBase):
    """Passes on an unpacked stream while it stays within the limit on expansion."""

    def __init__(self, name: str, packed: BinaryIO, stream: BinaryIO) -> None:
        self._name, self._packed, self._stream = name, packed, stream
        self._expanded = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(memoryview(buffer)[: 1 << 20])  # type: ignore[attr-defined]
        self._expanded += size
        check_expansion(self._name, self._packed.tell(), self._expanded)
        return int(size)


@contextmanager
def open_bytes(file: Path) -> Iterator[BinaryIO]:
    """Unpacks gzip, bzip2, xz, zstd and a zip of one file. Damage that shows while reading names the file."""
    with ExitStack() as stack:
        packed = stack.enter_context(file.open("rb"))
        start = packed.peek(8)
        try:
            unpack = next((unpack for magic, unpack in UNPACKERS.items() if start.startswith(magic)), None)
            stream = unpack(packed) if unpack else None
            if start.startswith(b"PK\3\4"):
                stream = _only_member(file, stack.enter_context(ZipFile(packed)))
                packed.seek(0)
            yield io.BufferedReader(BoundedStream(str(file), packed, stream), 1 << 16) if stream else packed
        except DAMAGE as error:
            raise DataError(f"{file} is damaged or cut short: {error}") from None


@contextmanager
def open_text(file: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    with open_bytes(file) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="")
        except LookupError:
            raise DataError(f"There is no encoding {encoding!r}. Usual ones are cp1252 and utf-16.") from None
        yield text


@contextmanager
def open_native(file: Path, encoding: str | None = None) -> Iterator[pa.NativeFile]:
    """Opens the file as one of Arrow's own. One that is packed or not UTF-8 goes through a temporary copy.

    Arrow's threads may let go of their input after a read has returned. For a Python file they need the
    interpreter's lock to do so, and if the interpreter is exiting by then, the process aborts.
    """
    with open_bytes(file) as stream, tempfile.TemporaryDirectory() as scratch:
        if encoding or not stream.seekable():
            blocks = iter(lambda: stream.read(1 << 20), b"")
            with (file := Path(scratch, "table")).open("wb") as copy:
                copy.writelines(map(str.encode, codecs.iterdecode(blocks, encoding)) if encoding else blocks)
        with pa.OSFile(os.fsencode(file)) as native:
            yield native


def _only_member(file: Path, archive: ZipFile) -> Any:
    """Opens the one file in a zip. A workbook, which is a zip itself, gives None."""
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    members = [m for m in archive.infolist() if not m.is_dir() and PurePosixPath(m.filename).name[0] != "."]
    if len(members) != 1:
        raise DataError(f"{file} holds {len(members)} files. Unpack it, and give the folder.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise DataError(f"{file} cannot be unpacked: {error}") from None


def encoding_error(file: Path, table: str, tried: str | None, start: bytes, error: UnicodeError) -> DataError:
    """Returns the error for a file that is not in the encoding tried. `start` holds its first bytes."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        likely = "utf-16"
    elif b"\0" in start[:2]:
        likely = "utf-16-be" if start.startswith(b"\0") else "utf-16-le"
    else:
        likely = {None: "cp1252", "utf-8": "cp1252", "cp1252": "latin-1"}.get(tried, "utf-8")
    near = getattr(error, "object", start)[max(getattr(error, "start", 0) - 20, 0) :][:40]
    # Unqualified, an encoding would garble the other tables if they are UTF-8.
    everywhere = f", or --encoding {likely} if every table is so" if table == "reviews" else ""
    return DataError(
        f"{file} is not {tried or 'UTF-8'} text, near {near!r}. Save it as UTF-8, or name its encoding: "
        f"--encoding {table}={likely} is the likeliest{everywhere}."
    )
