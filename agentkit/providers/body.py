"""A request's JSON body, which never holds a file's base64 whole.

A protocol renders a placeholder where the base64 belongs, and that is filled in piece by piece as the body is sent.
"""

import base64
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from agentkit.blocks import File
from agentkit.providers.types import PromptMessage
from agentkit.text import dumps

# A multiple of 3, so that only a file's last piece is padded.
PIECE = 3 * 64 * 1024

# Random, so that no text can pose as a placeholder. It lasts, because rendered messages are kept between requests.
_MARK = secrets.token_hex(16)
_PLACEHOLDER = re.compile(f"<{_MARK} ([^>]*)>".encode())


def placeholder(file: File) -> str:
    return f"<{_MARK} {file['id']}>"


class Body:
    def __init__(self, rendered: dict[str, Any], messages: Sequence[PromptMessage]) -> None:
        files = _files_in(messages)
        encoded = _encoded(rendered)
        parts = _PLACEHOLDER.split(encoded) if files else [encoded]
        # A file comes between each two pieces of JSON.
        self._json = parts[::2]
        self._files = [memoryview(files[file_id.decode()]) for file_id in parts[1::2]]

    @property
    def size(self) -> int:
        return sum(map(len, self._json)) + sum(4 * ((len(data) + 2) // 3) for data in self._files)

    def __iter__(self) -> Iterator[bytes]:
        yield self._json[0]
        for data, following in zip(self._files, self._json[1:], strict=True):
            for start in range(0, len(data), PIECE):
                yield base64.b64encode(data[start : start + PIECE])
            yield following

    def close(self) -> None:
        """Let go of the files now. After a failure, this object may last until the garbage collector comes."""
        self._json = []
        for data in self._files:
            data.release()


def _files_in(messages: Sequence[PromptMessage]) -> Mapping[str, bytes]:
    blocks = (block for message in messages if message.role == "user" for block in message.blocks)
    return {block["id"]: block["data"] for block in blocks if block["type"] == "file"}


def _encoded(rendered: dict[str, Any]) -> bytes:
    """The whole history is encoded again for each request, and this is several times faster than `json`."""
    try:
        return to_json(rendered)
    except ValueError:  # a lone surrogate
        return dumps(rendered).encode("utf-8", "replace")
