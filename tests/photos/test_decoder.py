"""What a request's photos may cost."""

import io
import os
import struct
import sys
import zlib
from pathlib import Path

import pillow_heif
import psutil
import pytest
from PIL import Image

from megusta_embeddings.decoder import Decoder
from megusta_embeddings.decoding import PhotoError, PhotoTooLarge, decode_photo, decode_square, reencode

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory")
pillow_heif.register_heif_opener()
PHONE = (8064, 6048)  # 48 megapixels


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def sent(photo):
    return Decoder([photo]).reencode(photo, 1024)


def decoders():
    return [child for child in psutil.Process().children() if "megusta_embeddings.decoder" in child.cmdline()]


def png_of(width, height):
    png = saved(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def progressive_of(width, height, mode):
    jpeg = saved(Image.new(mode, (8, 8)), "JPEG", progressive=True)
    at = jpeg.index(b"\xff\xc2") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


def webp_of(width, height, chunk):
    options = {"VP8 ": {}, "VP8L": {"lossless": True}, "VP8X": {"xmp": b"x"}}[chunk]
    at, size = {
        "VP8 ": (26, struct.pack("<HH", width, height)),
        "VP8L": (21, struct.pack("<I", width - 1 | height - 1 << 14)),
        "VP8X": (24, (width - 1 | height - 1 << 24).to_bytes(6, "little")),
    }[chunk]
    webp = saved(Image.new("RGB", (1, 1)), "WEBP", **options)
    assert webp[12:16] == chunk.encode()
    return webp[:at] + size + webp[at + len(size) :]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_a_request_gets_the_pixels_that_training_does(picture, form):
    photo = saved(picture.reduce(4), form)
    assert sent(photo) == reencode(photo, 1024)
    assert Decoder([photo]).decode_square(photo, 224, 0.1) == decode_square(photo, 224, 0.1).tobytes()


@pytest.mark.parametrize(
    ("photo", "limit"),
    [
        *((webp_of(10_900, 11_000, chunk), "25 megapixels for WebP") for chunk in ("VP8 ", "VP8L", "VP8X")),
        (png_of(9000, 9000), "64 megapixels for PNG"),
        (progressive_of(9000, 9000, "RGB"), "52 megapixels for progressive JPEG"),
        (progressive_of(*PHONE, "CMYK"), "36 megapixels for progressive CMYK JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_too_many_pixels_for_the_format_are_refused_from_the_header(photo, limit):
    with pytest.raises(PhotoTooLarge, match=limit):
        sent(photo)


def test_training_reads_what_is_too_large_for_a_request():
    assert decode_photo(saved(Image.new("1", (9000, 9000)), "PNG"), 224).size == (450, 450)


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    ("size", "form", "options"),
    [
        (PHONE, "JPEG", {}),
        (PHONE, "JPEG", {"progressive": True, "subsampling": "4:4:4"}),
        (PHONE, "HEIF", {"enc_params": {"preset": "ultrafast"}, "tile_size": 1024}),
        ((16_382, 3628), "JPEG", {}),
    ],
    ids=["JPEG", "progressive", "HEIC", "panorama"],
)
def test_a_phones_largest_photos_fit_in_a_requests_memory(size, form, options):
    photo = saved(Image.new("RGB", size, "red"), form, **options)
    kept = Image.open(io.BytesIO(sent(photo)))
    assert kept.width == 1024 and kept.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=4)
    statuses = [Path(f"/proc/{child.pid}/status").read_text() for child in decoders()]
    assert 0 < max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 < 470e6


@on_linux
def test_a_batch_shares_its_memory():
    photo = saved(Image.new("RGB", (6000, 4000)), "PNG", compress_level=1)
    assert sent(photo)
    with pytest.raises(PhotoTooLarge, match="memory"):
        Decoder([photo, *[bytes(10**6)] * 400]).reencode(photo, 1024)


def test_work_that_no_header_shows_is_stopped(monkeypatch):
    monkeypatch.setattr("megusta_embeddings.decoder.SECONDS", 0)
    jpeg = saved(Image.new("L", (3000, 3000)), "JPEG", progressive=True)
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    with pytest.raises(PhotoTooLarge, match=r"0\.5 seconds"):
        sent(jpeg[:-2] + last_scan * 50_000 + jpeg[-2:])


def test_a_batch_shares_its_time(monkeypatch, picture):
    monkeypatch.setattr("megusta_embeddings.decoder.SECONDS", 0)
    photo = saved(picture, "JPEG")
    decoder = Decoder([photo])
    with pytest.raises(PhotoTooLarge, match="seconds"):
        for _ in range(5000):
            decoder.reencode(photo, 1024)


def test_a_bad_photo_or_a_killed_process_does_not_fail_the_next_photo(picture):
    photo = saved(picture, "JPEG")
    with pytest.raises(PhotoError, match="damaged"):
        sent(photo[:2000])
    expected = sent(photo)
    for child in decoders():
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert sent(photo) == expected
