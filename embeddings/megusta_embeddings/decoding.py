"""A photo's bytes, in any usual form, to upright sRGB pixels. Pillow is imported with the first photo."""

from __future__ import annotations

import contextlib
import functools
import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings.errors import MegustaError

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF")
MAX_BYTES = 200_000_000
MAX_PIXELS = 120_000_000
MAX_SIDE = 65_535
TOO_MANY_PIXELS = (
    f"the photo is past the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"
)


class PhotoError(MegustaError):
    """The bytes are not a whole photo in one of the formats."""


class PhotoTooLarge(PhotoError):
    """The photo is past a limit, and was not decoded."""


def read_photo(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise PhotoError("no such file")
        _check_length(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise PhotoError(error.strerror) from error


def decoded(photo: bytes, side: int) -> Image:
    """An upright RGB image, shrunk only so far that it still resizes well to `side` pixels either way."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    _check_length(len(photo))
    _prepare_pillow()
    try:
        opened = Image.open(io.BytesIO(photo), formats=FORMATS)
        if opened.width * opened.height > MAX_PIXELS or max(opened.size) > MAX_SIDE:
            raise Image.DecompressionBombError
        opened.draft(None, (2 * side, 2 * side))
        opened.load()
    except Image.DecompressionBombError:
        raise PhotoTooLarge(TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise PhotoError("not a whole JPEG, PNG, WebP, AVIF or HEIC photo") from None
    except Exception as error:  # each decoder has exceptions of its own
        raise PhotoError(f"the photo is damaged: {str(error).strip()}") from error
    image = _in_srgb(_in_8_bit_channels(opened).reduce(max(1, min(opened.size) // (2 * side))), opened)
    with contextlib.suppress(Exception):  # broken EXIF is common, and no reason to lose the picture
        ImageOps.exif_transpose(image, in_place=True)
    return image


def squashed(photo: bytes, side: int, margin: float) -> NDArray[np.uint8]:
    """[side, side, 3]: the photo without a `margin`, which is a share of it, at each edge."""
    from PIL import Image

    image = decoded(photo, side)
    left, top = image.width * margin, image.height * margin
    box = (left, top, image.width - left, image.height - top)
    return np.array(image.resize((side, side), Image.Resampling.BILINEAR, box))


def reencoded(photo: bytes, longest_side: int) -> bytes:
    """An upright JPEG of at most `longest_side` pixels, with no metadata: no position, camera or date."""
    image = decoded(photo, longest_side)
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


def _in_8_bit_channels(image: Image) -> Image:
    """L, RGB or CMYK, with what is transparent shown on white."""
    from PIL import Image

    if image.mode == "I;16":  # `convert` would clip, not scale
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _in_srgb(image: Image, original: Image) -> Image:
    """RGB through the original's colour profile, with its metadata."""
    from PIL import ImageCms

    if profile := original.info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):  # like a browser, ignore a profile that does not fit
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    image.info = original.info
    return image
