"""Pictures between files, Pillow and arrays."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from megusta_embeddings.decoding import PhotoError, decoded, read_photo
from megusta_recommender.files import replacing
from megusta_recommender.model.arrays import Floats
from megusta_training.vision.settings import SMALLEST_SIDE

FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}
GAP, CAPTION = 6, 22  # on a sheet, in pixels


def opened(path: Path, longest_side: int) -> Image.Image:
    """Shrunk to fit, never enlarged, and without metadata."""
    try:
        picture = decoded(read_photo(path), longest_side)
    except PhotoError as error:
        raise PhotoError(f"{path}: {error}") from error
    picture.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    picture.info.clear()
    return picture


def paintable(path: Path, longest_side: int) -> Image.Image:
    picture = opened(path, longest_side)
    if min(picture.size) < SMALLEST_SIDE:
        raise PhotoError(
            f"{path}: it comes to {picture.width} × {picture.height} pixels, "
            f"and each side needs {SMALLEST_SIDE} at least"
        )
    return picture


def save(picture: Image.Image, path: Path) -> None:
    with replacing(path) as draft:
        picture.save(draft, FORMATS[path.suffix.lower()], quality=95)


def resized(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    return picture.resize(size, Image.Resampling.LANCZOS)


def as_pixels(picture: Image.Image) -> Floats:
    """[1, height, width, 3] from 0 to 1."""
    return np.asarray(picture, np.float32)[None] / np.float32(255)


def as_picture(pixels: Floats) -> Image.Image:
    """Of [height, width, 3], or of a batch of one."""
    return Image.fromarray((pixels.reshape(pixels.shape[-3:]).clip(0, 1) * 255).round().astype(np.uint8))


def data_url(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def sheet(captioned: Sequence[tuple[str, Image.Image]], size: tuple[int, int]) -> Image.Image:
    """The pictures in a row, each at `size` above its caption."""
    width, height = size
    page = Image.new("RGB", (len(captioned) * (width + GAP) - GAP, height + CAPTION), "white")
    for place, (caption, picture) in enumerate(captioned):
        left = place * (width + GAP)
        page.paste(resized(picture, size), (left, 0))
        ImageDraw.Draw(page).text((left + 2, height + 4), caption, "black", font_size=12)
    return page
