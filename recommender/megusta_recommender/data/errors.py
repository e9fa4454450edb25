"""The error for files that cannot be read as they are."""

import codecs
from pathlib import Path

from megusta_common.errors import MegustaError


class DataError(MegustaError):
    """The message names the file, the line where there is one, and the option or change that settles it."""


def wrong_encoding(file: Path, table: str, tried: str | None, start: bytes, error: UnicodeError) -> DataError:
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
