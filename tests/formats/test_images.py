import base64
import random
import struct
import sys
import zlib
from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from PIL import Image

import agentkit
from agentkit.exceptions import InvalidInput

pytestmark = pytest.mark.slow

ORIENTATION = 0x0112
HEIC_HEADER = b"\x00\x00\x00\x18ftypheic" + bytes(50)


def saved(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def noise(mode, size):
    return Image.frombytes(mode, size, random.Random(1).randbytes(size[0] * size[1] * len(mode)))


def heic(image, **options):
    import pillow_heif

    pillow_heif.from_pillow(image).save(file := BytesIO(), **options)
    return file.getvalue()


def given(attachment):
    image = Image.open(BytesIO(attachment.read()))
    assert image.get_format_mimetype() == attachment.media_type
    assert len(base64.b64encode(attachment.read())) <= 5_000_000
    return image


def test_a_phone_photo_reaches_the_model_scaled_and_upright_and_is_kept_as_it_came(chat, model):
    photo = noise("RGB", (4032, 3024))
    photo.paste("red", (0, 0, 400, 400))
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    data = saved(photo, "JPEG", quality=93, exif=exif)
    assert len(data) > 12_000_000

    file = agentkit.run(chat, "look", files=[ContentFile(data, "a.jpg")], model="claude:m").attachments.get()

    source = model.prompts[0].body["messages"][0]["content"][1]["source"]
    assert base64.b64decode(source["data"]) == file.read()
    image = given(file)
    assert image.size == (1500, 2000)
    assert image.getpixel((1490, 10)) == pytest.approx((255, 0, 0), abs=5)
    assert not image.getexif()
    assert file.download().getvalue() == data


def test_a_heic_photo_is_converted_and_turned_once(api, attach):
    exif = Image.Exif()
    exif[ORIENTATION] = 6  # as a phone does, the encoder also puts this in the container
    data = heic(Image.new("RGB", (128, 64), "blue"), exif=exif.tobytes())

    file = attach(data, "a.heic")

    assert given(file).size == (64, 128)
    assert given(file).getpixel((5, 5)) == pytest.approx((0, 0, 255), abs=8)
    download = api.get(f"/api/attachments/{file.pk}/")
    assert download.getvalue() == data
    assert download["Content-Type"] == "image/heic"


def test_a_transparent_image_stays_so_and_is_scaled_until_it_fits(attach):
    image = noise("RGBA", (1200, 1200))
    image.paste((0, 0, 0, 0), (0, 0, 100, 100))
    assert given(attach(saved(image, "PNG", compress_level=0))).getpixel((5, 5))[3] == 0


@pytest.mark.parametrize(
    ("mode", "kind", "colour", "options", "seen"),
    [
        ("RGBA", "PNG", (255, 0, 0, 255), {}, (255, 0, 0, 255)),
        ("P", "GIF", (255, 0, 0), {}, (255, 0, 0, 255)),
        ("P", "PNG", 0, {"transparency": 0}, (0, 0, 0, 0)),
        ("I;16", "PNG", 0x8000, {}, (128, 128, 128, 255)),
        ("1", "PNG", 1, {}, (255, 255, 255, 255)),
        ("CMYK", "JPEG", (0, 255, 255, 0), {}, (255, 0, 0, 255)),
        ("RGB", "WEBP", (255, 0, 0), {}, (255, 0, 0, 255)),
    ],
)
def test_an_image_that_is_too_wide_is_scaled_and_keeps_its_colours(attach, mode, kind, colour, options, seen):
    image = given(attach(saved(Image.new(mode, (8001, 8), colour), kind, **options)))
    assert image.size == (2000, 2)
    assert image.convert("RGBA").getpixel((9, 1)) == pytest.approx(seen, abs=5)


def png_that_claims(side):
    small = saved(Image.new("1", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(Image.new("RGB", (8000, 8)), "JPEG"),
        lambda: saved(Image.new("RGB", (9000, 80)), "JPEG")[:2000],
        lambda: b"\xff\xd8\xff" + b"\x01" * 20,
        lambda: png_that_claims(60_000),
    ],
    ids=["fits", "cut short", "no picture", "billions of pixels"],
)
def test_an_image_that_fits_or_cannot_be_decoded_is_passed_on_as_it_is(attach, make):
    file = attach(data := make())
    assert file.read() == data
    assert file.original_path is None


def test_an_image_with_too_many_pixels_is_not_decoded(attach):
    data = saved(Image.new("1", (9000, 9000)), "PNG")
    assert attach(data).read() == data


def test_a_jpeg_of_any_number_of_pixels_is_scaled(attach):
    assert given(attach(saved(Image.new("L", (16320, 12240)), "JPEG"))).size == (2000, 1500)


def test_a_damaged_heic_photo_is_refused(attach):
    with pytest.raises(InvalidInput, match=r"'a\.heic'.*damaged"):
        attach(HEIC_HEADER, "a.heic")


def test_without_the_extra_a_large_photo_is_taken_and_a_heic_one_is_refused(attach, monkeypatch, caplog):
    data = saved(Image.new("RGB", (9000, 8)), "JPEG") + bytes(4_000_000)
    for library in ("PIL.GifImagePlugin", "pillow_heif"):
        monkeypatch.setitem(sys.modules, library, None)
    assert attach(data).read() == data
    assert "django-agentkit[documents]" in caplog.text
    with pytest.raises(InvalidInput, match=r"'a\.heic'.*django-agentkit\[documents\]"):
        attach(HEIC_HEADER, "a.heic")
