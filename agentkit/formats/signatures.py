"""Telling an image or a PDF by its first bytes."""

import re

from agentkit.formats import images

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    images.HEIC: rb"\x00\x00..ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "application/pdf": rb"(\xef\xbb\xbf)?\s{0,64}%PDF-",
}
MEDIA_TYPES = list(_SIGNATURES)


def media_type_of(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)
