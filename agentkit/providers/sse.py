"""Reading server-sent events. httpx's `iter_lines` would also split at U+2028, which JSON text may hold."""

from collections.abc import Iterable, Iterator


def parse_events(chunks: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """Each event's name and data. A last event counts without its blank line, which some servers leave off."""
    name = ""
    data = []
    for line in _lines(chunks):
        field, _, value = line.decode("utf-8", "replace").removeprefix("\ufeff").partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data:
                yield name, "\n".join(data)
            name = ""
            data = []
    if data:
        yield name, "\n".join(data)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pieces: list[bytes] = []
    after_cr = False
    for chunk in filter(None, chunks):
        for piece in (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines(keepends=True):
            pieces.append(piece)
            if piece.endswith((b"\n", b"\r")):
                yield b"".join(pieces).rstrip(b"\r\n")
                pieces = []
        after_cr = chunk.endswith(b"\r")
    if pieces:
        yield b"".join(pieces)
