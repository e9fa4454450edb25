import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms

from megusta_embeddings.decoding import (
    MAX_BYTES,
    PhotoError,
    PhotoTooLarge,
    decode_photo,
    read_photo,
    reencode,
)

pytestmark = pytest.mark.filterwarnings("ignore:::PIL")  # pytest undoes the filter that decoding sets
pillow_heif.register_heif_opener()
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"]
QUICK = {"AVIF": {"speed": 10}, "HEIF": {"enc_params": {"preset": "ultrafast"}}}


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **{"quality": 95, **QUICK.get(form, {}), **options})
    return file.getvalue()


def on_its_side(image, form):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), form, exif=exif.tobytes())


def ten_bit_heic(image):
    file = io.BytesIO()
    deep = np.asarray(image).astype(np.uint16) * 257
    pillow_heif.encode("RGB;16", image.size, deep.tobytes(), file, quality=90, **QUICK["HEIF"])
    return file.getvalue()


def cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


FORMS = {
    **{form: lambda image, form=form: saved(image, form) for form in FORMATS},
    **{f"rotated {form}": lambda image, form=form: on_its_side(image, form) for form in FORMATS},
    "CMYK": lambda image: saved(image.convert("CMYK"), "JPEG"),
    "progressive": lambda image: saved(image, "JPEG", progressive=True),
    "two pictures in a JPEG": lambda image: saved(
        image, "MPO", save_all=True, append_images=[image.rotate(90)]
    ),
    "palette": lambda image: saved(image.quantize(), "PNG"),
    "alpha": lambda image: saved(image.convert("RGBA"), "PNG"),
    "10-bit HEIC": ten_bit_heic,
    "48 megapixels": lambda image: saved(image.resize((8480, 5660), Image.Resampling.NEAREST), "JPEG"),
    "broken EXIF": lambda image: saved(image, "JPEG", exif=b"Exif\0\0nonsense"),
    "broken profile": lambda image: saved(image, "JPEG", icc_profile=b"nonsense"),
    "stored upload": lambda image: reencode(on_its_side(image, "HEIF"), 1024),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_has_nearly_the_same_vector_in_each_form(encoder, picture, form):
    assert cosine(encoder.embed(FORMS[form](picture)), encoder.embed(saved(picture, "PNG"))) > 0.97


def test_grey_is_the_same_in_every_depth(picture):
    grey = picture.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    for image in (grey, grey.convert("LA"), deep):
        assert np.array_equal(decode_photo(saved(image, "PNG"), 224), grey.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_is_white(mode):
    clear = saved(Image.new(mode, (9, 9)), "PNG", **({"transparency": 0} if mode == "P" else {}))
    assert decode_photo(clear, 224).getpixel((4, 4)) == (255, 255, 255)


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    photo = saved(Image.new("RGB", (9, 9), "red"), "PNG", icc_profile=red_is_blue)
    assert decode_photo(photo, 224).getpixel((4, 4)) == pytest.approx((0, 0, 255), abs=2)


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_any_shape_is_a_photo(encoder, size):
    photo = saved(Image.new("1", size), "PNG")
    assert np.isfinite(encoder.embed(photo)).all()
    assert max(decode_photo(reencode(photo, 100), 100).size) <= 100


def test_reencoding_is_upright_smaller_and_without_metadata(picture):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "secret"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret"
    photo = saved(picture, "JPEG", exif=exif, comment="secret", xmp=b"secret", icc_profile=b"secret")
    assert photo.count(b"secret") == 5
    clean = reencode(photo, 300)
    image = Image.open(io.BytesIO(clean))
    assert (image.format, image.size, dict(image.getexif())) == ("JPEG", (200, 300), {})
    assert b"secret" not in clean


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_truncated_photo_is_refused(picture, form, kept):
    photo = saved(picture.reduce(2), form)
    with pytest.raises(PhotoError):
        decode_photo(photo[: int(len(photo) * kept)], 224)


@pytest.mark.parametrize("form", ["GIF", "TIFF", "BMP", "EPS"])
def test_other_formats_are_refused(form):
    file = io.BytesIO()
    Image.new("RGB", (9, 9)).save(file, form)
    with pytest.raises(PhotoError, match="JPEG, PNG, WebP, AVIF or HEIC"):
        decode_photo(file.getvalue(), 224)


@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (1, 70_000)])
def test_too_many_pixels_are_refused_from_the_header_alone(size):
    png = saved(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", *size) + png[24:29]
    with pytest.raises(PhotoTooLarge, match="120 megapixels"):
        decode_photo(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:], 224)


def test_too_many_bytes_are_refused(tmp_path):
    with (tmp_path / "film.jpg").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(PhotoTooLarge, match="200 MB"):
        read_photo(tmp_path / "film.jpg")
    with pytest.raises(PhotoTooLarge, match="200 MB"):
        decode_photo(bytes(MAX_BYTES + 1), 224)


@pytest.mark.parametrize("form", FORMATS)
@given(damage=st.dictionaries(st.integers(0, 10_000), st.integers(0, 255), max_size=4))
def test_a_damaged_photo_is_read_or_refused_but_never_crashes(small_photos, form, damage):
    photo = bytearray(small_photos[form])
    for position, value in damage.items():
        photo[position % len(photo)] = value
    try:
        assert reencode(bytes(photo), 32).startswith(b"\xff\xd8")
    except PhotoError as error:
        assert "photo" in str(error)


@pytest.fixture(scope="module")
def small_photos(picture):
    return {form: on_its_side(picture.reduce(20), form) for form in FORMATS}
