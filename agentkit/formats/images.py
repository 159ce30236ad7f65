"""Images made fit for providers, with the extra `documents`."""

from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import TYPE_CHECKING

from django.utils.translation import gettext

from agentkit.formats.errors import Unreadable, missing_extra
from agentkit.logs import logger

if TYPE_CHECKING:
    from PIL.Image import Image

HEIC = "image/heic"

# Anthropic's limits, which are the tightest. This many bytes are 5 MB of base64.
MAX_BYTES = 3_750_000
MAX_SIDE = 8000
# Its limit for a request with more than 20 images.
SCALED_SIDE = 2000
# Each takes 4 bytes of memory, however small the file is.
MAX_PIXELS = 70_000_000


def fit(data: bytes, media_type: str) -> tuple[bytes, str]:
    """The bytes and the media type to give a model."""
    if media_type == HEIC:
        return _convert_heic(data)
    try:
        image = _open(data, media_type)
        if len(data) <= MAX_BYTES and max(image.size) <= MAX_SIDE:
            return data, media_type
        return _scale(image)
    except Exception as error:  # Pillow is missing or can't decode it, but some provider may take it as it is
        if len(data) > MAX_BYTES:
            # As text, since the error's traceback would keep the image in memory.
            cause = str(missing_extra(media_type) if isinstance(error, ImportError) else error)
            logger.warning("An image of %d bytes was not scaled, so a provider may refuse it. %s", len(data), cause)
        return data, media_type


def _open(data: bytes, media_type: str) -> "Image":
    """Read only the header. `Image.open` would refuse a 200-megapixel JPEG, which is cheap to decode at an eighth."""
    from PIL.GifImagePlugin import GifImageFile
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile
    from PIL.WebPImagePlugin import WebPImageFile

    readers: dict[str, Callable[[BytesIO], Image]] = {
        "image/gif": GifImageFile,
        "image/jpeg": JpegImageFile,
        "image/png": PngImageFile,
        "image/webp": WebPImageFile,
    }
    return readers[media_type](BytesIO(data))


def _convert_heic(data: bytes) -> tuple[bytes, str]:
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra(gettext("a HEIC photo")) from None
    try:
        # Not registered as a plugin of Pillow's, which would change what the project's own image fields accept.
        photo = pillow_heif.open_heif(BytesIO(data))
        _check_pixels(photo.size)
        return _scale(photo.to_pillow())
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(gettext("This HEIC photo is damaged. Send it as a JPEG.")) from error


def _check_pixels(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unreadable(gettext("It has more than {limit} pixels. Send a smaller one.").format(limit=MAX_PIXELS))


def _scale(image: "Image") -> tuple[bytes, str]:
    from PIL import ImageOps

    if image.info.get("progressive"):  # such a JPEG is held whole, whatever size it is decoded at
        _check_pixels(image.size)
    shrinkage = max(1, max(image.size) // SCALED_SIDE)
    # A JPEG is then decoded at a half, a quarter or an eighth of its size.
    image.draft(None, (max(1, image.width // shrinkage), max(1, image.height // shrinkage)))
    _check_pixels(image.size)
    image = _with_usual_colours(image)
    image.thumbnail((SCALED_SIDE, SCALED_SIDE))
    with suppress(Exception):  # cameras write bad EXIF, which is no reason to give up on the picture
        ImageOps.exif_transpose(image, in_place=True)
    image.info.clear()
    # Any background could hide what is drawn on it, so transparency is kept.
    is_transparent = image.mode == "RGBA" and image.getchannel("A").getextrema() != (255, 255)
    while True:
        saved = BytesIO()
        if is_transparent:
            image.save(saved, "PNG", compress_level=3)
        else:
            image.convert("RGB").save(saved, "JPEG", quality=85)
        if saved.tell() <= MAX_BYTES:
            return saved.getvalue(), "image/png" if is_transparent else "image/jpeg"
        side = max(image.size) * 3 // 4
        image.thumbnail((side, side))


def _with_usual_colours(image: "Image") -> "Image":
    """Palettes and black-and-white can't be scaled smoothly, and 16-bit grey would be clipped to white."""
    if image.mode.startswith("I"):
        return image.point(lambda value: value / 256).convert("L")
    opaque_mode = "L" if image.mode in ("1", "L") else "RGB"
    mode = "RGBA" if image.has_transparency_data else opaque_mode
    return image if image.mode == mode else image.convert(mode)
