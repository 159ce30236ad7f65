"""The files in a skill's own folder. The model names them, so nothing outside it, or hidden, may be reached."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentkit.exceptions import ToolError, shorten, suggest
from agentkit.formats import code_pages

# A skill's characters, or a file's bytes. With the list of files, it fits in what is stored of a tool's result.
LONGEST = 900_000
MOST_LISTED = 200
_NOT_LISTED = ("skill.md", "__pycache__", "node_modules")


def listed(folder: Path) -> list[str]:
    """The first of them, from the top down. The others can be read too."""
    paths = list(islice(_walk(folder), MOST_LISTED + 1))
    return [*paths[:MOST_LISTED], "(and more)"] if len(paths) > MOST_LISTED else paths


def read(folder: Path, name: str) -> str:
    """Raises ToolError, in the same words whether a file is missing or out of reach."""
    if (path := _find(folder, name.replace("\\", "/"))) is None:
        raise ToolError(f"The skill has no file {shorten(name, 200)!r}. {suggest(name, listed(folder))}")
    try:
        if (size := path.stat().st_size) > LONGEST:
            raise ToolError(f"The file has {size} bytes, and the limit is {LONGEST}.")
        decoded = code_pages.decode(path.read_bytes())
    except OSError as error:
        raise ToolError(f"The file can't be read: {error.strerror}.") from error
    if decoded is None:
        raise ToolError("The file is not text, so it can't be read.")
    if decoded.assumed_encoding:
        return f"[{code_pages.note_on(decoded.assumed_encoding)}]\n{decoded.text}"
    return decoded.text


def _find(folder: Path, name: str) -> Path | None:
    """`folder` has been resolved. The file is judged both as it was named and where its links lead."""
    if Path(name).anchor or _is_hidden(Path(name)):
        return None
    with suppress(OSError, RuntimeError, ValueError):  # too long a name, a loop of links, or outside the folder
        path = (folder / name).resolve(strict=True)
        if not _is_hidden(path.relative_to(folder)) and path.is_file():
            return path
    return None


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)  # which ".." does too


def _walk(folder: Path) -> Iterator[str]:
    waiting = deque([folder])
    while waiting:
        with suppress(OSError):
            for path in sorted(waiting.popleft().iterdir()):
                name = path.relative_to(folder).as_posix()
                if path.name.startswith(".") or path.name.lower() in _NOT_LISTED:
                    continue
                if path.is_dir() and not path.is_symlink():
                    waiting.append(path)
                elif _find(folder, name):
                    yield name
