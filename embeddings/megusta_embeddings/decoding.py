"""Decodes a photo's bytes, in any usual format, to upright sRGB pixels.

Pillow is imported with the first photo, and NumPy only for an array, as a `Decoder`'s child needs none.
"""

from __future__ import annotations

import contextlib
import functools
import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from megusta_common.errors import MegustaError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")
MAX_BYTES = 200_000_000
MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
PANORAMA_SIDE = 4096  # a long picture is shrunk to between one and two times this, however thin
STRIP_PIXELS = 1_000_000
TOO_MANY_PIXELS = (
    f"the photo is past the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"
)
NO_MEMORY = "the photo takes more memory to decode than there is for it"


class PhotoError(MegustaError):
    """The bytes are not a whole photo in one of the formats."""


class PhotoTooLarge(PhotoError):
    """The photo is past a limit, and was not decoded."""


def read_photo(path: Path) -> bytes:
    """Returns a file's bytes, and raises `PhotoError` if it is unreadable or too long."""
    try:
        if not path.is_file():
            raise PhotoError("no such file")
        _check_length(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise PhotoError(error.strerror) from error


def decode_photo(photo: bytes, side: int, megapixels: Mapping[str, int] = {}) -> Image:
    """Returns an upright RGB image, shrunk only so far that it still resizes well to `side` pixels a side.

    `megapixels` lowers the limit for some kinds of photo, named as `_kind` names them.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    _check_length(len(photo))
    _prepare_pillow()
    try:
        if photo[8:12] == b"WEBP":  # Pillow allocates its pixels as it opens one
            _check_size(_webp_size(photo), "WebP", megapixels)
        with contextlib.closing(Image.open(io.BytesIO(photo), formats=FORMATS)) as original:
            _check_size(original.size, _kind(original), megapixels)
            image = _shrink(original, side)
    except Image.DecompressionBombError:
        raise PhotoTooLarge(TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise PhotoError("not a whole JPEG, PNG, WebP, AVIF or HEIC photo") from None
    except PhotoError:
        raise
    except Exception as error:  # each decoder has exceptions of its own
        if isinstance(error, MemoryError) or "memory" in str(error).lower():
            raise PhotoTooLarge(NO_MEMORY) from error
        raise PhotoError(f"the photo is damaged: {str(error).strip()}") from error
    image = _to_srgb(image)
    with contextlib.suppress(Exception):  # broken EXIF is common, and no reason to lose the picture
        ImageOps.exif_transpose(image, in_place=True)
    return image


def decode_square(photo: bytes, side: int, margin: float) -> NDArray[np.uint8]:
    """Returns the photo as [side, side, 3], less a `margin` at each edge, which is a share of its size."""
    import numpy as np

    return np.array(to_square(decode_photo(photo, side), side, margin))


def to_square(image: Image, side: int, margin: float) -> Image:
    from PIL import Image

    left, top = image.width * margin, image.height * margin
    box = (left, top, image.width - left, image.height - top)
    return image.resize((side, side), Image.Resampling.BILINEAR, box)


def reencode(photo: bytes, longest_side: int) -> bytes:
    """Returns an upright JPEG of at most `longest_side` pixels, with no position or other metadata."""
    return to_jpeg(decode_photo(photo, longest_side), longest_side)


def to_jpeg(image: Image, longest_side: int) -> bytes:
    image.thumbnail((longest_side, longest_side))
    image.info.clear()
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=92, subsampling="4:4:4")
    return jpeg.getvalue()


@functools.cache
def _prepare_pillow() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
    # Pillow warns of broken EXIF and of sizes that are within our limit, without naming the photo.
    warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise PhotoTooLarge(f"the photo is past the limit of {MAX_BYTES // 10**6} MB")


def _check_size(size: tuple[int, int], kind: str, megapixels: Mapping[str, int]) -> None:
    pixels = math.prod(size)
    if pixels > MAX_PIXELS or max(size) > MAX_SIDE:
        raise PhotoTooLarge(TOO_MANY_PIXELS)
    if kind in megapixels and pixels > megapixels[kind] * 10**6:
        raise PhotoTooLarge(f"the photo is past the limit of {megapixels[kind]} megapixels for {kind}")


def _webp_size(photo: bytes) -> tuple[int, int]:
    """Reads the width and height from the first chunk, which is lossy, lossless or extended."""

    def bits(start: int, offset: int, count: int) -> int:
        return (int.from_bytes(photo[start : start + 6], "little") >> offset) & ((1 << count) - 1)

    if photo[12:16] == b"VP8 ":
        return bits(26, 0, 14), bits(26, 16, 14)
    start, count = (21, 14) if photo[12:16] == b"VP8L" else (24, 24)
    return bits(start, 0, count) + 1, bits(start, count, count) + 1


def _kind(original: Image) -> str:
    if original.info.get("progressive"):
        return "progressive CMYK JPEG" if original.mode == "CMYK" else "progressive JPEG"
    return {"WEBP": "WebP", "HEIF": "HEIC"}.get(str(original.format), str(original.format))


def _shrink(original: Image, side: int) -> Image:
    """Converts and reduces a strip at a time, so that only one copy of the full picture is ever held."""
    from PIL import Image

    def factor() -> int:
        return max(1, min(original.size) // (2 * side), max(original.size) // max(2 * side, PANORAMA_SIDE))

    least_width, least_height = (min(2 * side, max(1, length // factor())) for length in original.size)
    original.draft(None, (least_width, least_height))  # a JPEG is then shrunk as it is read
    original.load()
    (width, height), step = original.size, factor()
    mode = _to_8_bit(original.crop((0, 0, 1, 1))).mode
    image = Image.new(mode, (math.ceil(width / step), math.ceil(height / step)))
    rows = step * math.ceil(STRIP_PIXELS / width / step)
    for top in range(0, height, rows):
        strip = original.crop((0, top, width, min(top + rows, height)))
        image.paste(_to_8_bit(strip).reduce(step), (0, top // step))
    image.info = original.info
    return image


def _to_8_bit(image: Image) -> Image:
    """Converts to L, RGB or CMYK, with what is transparent laid over white."""
    from PIL import Image

    if image.mode == "I;16":  # `convert` would clip, not scale
        return Image.frombytes("L", image.size, image.tobytes()[1::2])
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        background = Image.new("RGB", image.size, "white")
        background.paste(layer, mask=layer)
        return background
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _to_srgb(original: Image) -> Image:
    """Converts to RGB through the original's colour profile, and keeps its metadata."""
    from PIL import ImageCms

    image = original
    if profile := original.info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):  # like a browser, ignore a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    if image.mode != "RGB":
        image = image.convert("RGB")
    image.info = original.info
    return image
