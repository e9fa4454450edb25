"""Converts pictures between files, Pillow and arrays, and checks where they will be written."""

import base64
import io
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from megusta_common.errors import MegustaError
from megusta_common.files import atomic_write
from megusta_embeddings.decoding import PhotoError, decode_photo, read_photo
from megusta_recommender.core.arrays import Floats

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
GAP, CAPTION = 6, 22  # on a sheet, in pixels


def open_picture(path: Path, longest_side: int) -> Image.Image:
    """Reads a picture without its metadata, and shrinks it to fit. It is never enlarged."""
    try:
        picture = decode_photo(read_photo(path), longest_side)
    except PhotoError as error:
        raise PhotoError(f"{path}: {error}") from error
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    picture.info.clear()
    return picture


def save(picture: Image.Image, path: Path) -> None:
    """Writes the picture atomically, in the format that the path's ending names."""
    with atomic_write(path) as draft:
        picture.save(draft, FORMATS[path.suffix.lower()], quality=95)


def resize(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    return picture.resize(size, Image.Resampling.LANCZOS)


def as_pixels(picture: Image.Image) -> Floats:
    """Returns a batch of one picture, [1, height, width, 3] from 0 to 1."""
    return np.asarray(picture, np.float32)[None] / np.float32(255)


def as_picture(pixels: Floats) -> Image.Image:
    """Returns the picture of [height, width, 3] pixels from 0 to 1, or of a batch of one."""
    return Image.fromarray((pixels.reshape(pixels.shape[-3:]).clip(0, 1) * 255).round().astype(np.uint8))


def data_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def contact_sheet(captioned: Sequence[tuple[str, Image.Image]], size: tuple[int, int]) -> Image.Image:
    """Lays the pictures out in a row, each at `size` above its caption."""
    width, height = size
    page = Image.new("RGB", (len(captioned) * (width + GAP) - GAP, height + CAPTION), "white")
    for position, (caption, picture) in enumerate(captioned):
        left = position * (width + GAP)
        page.paste(resize(picture, size), (left, 0))
        ImageDraw.Draw(page).text((left + 2, height + 4), caption, "black", font_size=12)
    return page


def beside(result: Path, ending: str) -> Path:
    """Returns the path next to `result` that has its name with another ending."""
    return result.with_name(result.stem + ending)


def prepare_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Makes the outputs' folders and tries them, and refuses to write over an input.

    Call it before the long work, so that no result is lost for want of somewhere to put it.
    """
    counts = Counter(outputs)
    read = {_identity(path) for path in inputs if path.exists()}
    for path, count in counts.items():
        if count > 1:
            raise MegustaError(f"Two pictures would be written to {path}. Rename one of the photos.")
        if path.exists() and _identity(path) in read:
            raise MegustaError(f"{path} is an input, and would be written over. Choose another --out.")
    for folder in {path.parent for path in counts}:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def _identity(path: Path) -> tuple[int, int]:
    """Identifies a file through any link, and in any letter case where the disk ignores that."""
    status = path.stat()
    return status.st_dev, status.st_ino
