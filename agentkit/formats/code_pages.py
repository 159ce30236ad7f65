"""Text files. chardet says which encoding one is in."""

import codecs
import re
from dataclasses import dataclass

from django.core.exceptions import ImproperlyConfigured

from agentkit.conf import Defaults, settings
from agentkit.exceptions import ConfigurationError

# The bytes themselves show these. Any other encoding is a guess.
_CERTAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_WITHOUT_A_MARK = ("utf-16-le", "utf-16-be")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


@dataclass(frozen=True)
class Decoded:
    text: str
    assumed_encoding: str  # blank unless it was a guess


def note_on(assumed_encoding: str) -> str:
    """What a model is told beside the text."""
    return (
        f"The file's encoding was not stated, and {assumed_encoding} was assumed. "
        "If letters or symbols look wrong, say so."
    )


def decode(data: bytes) -> Decoded | None:
    """Text in Unicode or in one of TEXT_ENCODINGS. None if the bytes are anything else."""
    encoding = _encoding_of(data) or "utf-8"  # chardet takes a log with colour codes for binary
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return None
    return None if _CONTROL.search(text) else Decoded(text, "" if encoding in _CERTAIN else encoding)


def _encoding_of(data: bytes) -> str | None:
    import chardet

    code_pages = _code_pages()
    try:
        usual = codecs.lookup(code_pages[0]).name if code_pages else None
        guesses = chardet.detect_all(
            data,
            ignore_threshold=True,
            max_bytes=len(data) or 1,
            include_encodings=[*_CERTAIN, *_WITHOUT_A_MARK, *code_pages],
            no_match_encoding=usual,
            compat_names=False,
        )
    except (ValueError, LookupError) as error:
        raise ConfigurationError(f'AGENTKIT["TEXT_ENCODINGS"] can\'t be used: {error}.') from None
    # The first that is listed counts double. For "café;5 €", chardet alone breaks a tie in favour of Greek.
    return max(guesses, key=lambda each: each["confidence"] * (2 if each["encoding"] == usual else 1))["encoding"]


def _code_pages() -> list[str]:
    try:
        return list(settings.TEXT_ENCODINGS)
    except ImproperlyConfigured:  # a skill may be read where Django has no settings
        return list(Defaults.TEXT_ENCODINGS)
