"""What JSON would cost once parsed, found without parsing it. `[{},{},…]` takes over 20 times its own size."""

import re

from django.utils.translation import gettext
from rest_framework.exceptions import ParseError

# Well within Python's recursion limit, so that whatever was parsed can also be written out.
MOST_LEVELS = 200

# Possessive, and content with a string that is never closed, so that it takes linear time and no memory.
# Numbers of one or two digits are left out, since Python shares them.
_TOKEN = re.compile(
    r'(?P<string>"[^"\\]*+(?:\\.[^"\\]*+)*+"?)(?P<key>\s*+:)?'
    r"|(?P<number>-[0-9.eE+-]++|[0-9][0-9.eE+-]{2,}+)"
    r"|(?P<object>\{)|(?P<array>\[)|(?P<end>[]}])|(?P<comma>,)",
    re.DOTALL,
)
# Bytes in CPython, beside those of the text itself.
_COSTS = {"string": 56, "key": 16, "number": 32, "object": 152, "array": 88, "end": 0, "comma": 8}
_NEW_KEY_COST = 120  # a key that has been seen before is shared
_DEL_COST = 12  # the one byte that JSON takes as it is, but that is written back as six, in two copies


def fits(text: str, budget: int) -> bool:
    """Whether the values in `text` take at most `budget` bytes. Raises ParseError if they nest too deeply."""
    cost = _DEL_COST * text.count("\x7f")
    depth = 0
    keys: set[str] = set()
    for token in _TOKEN.finditer(text):
        kind = str(token.lastgroup)
        cost += _COSTS[kind]
        if kind == "key" and (key := token["string"]) not in keys:
            keys.add(key)
            cost += _NEW_KEY_COST
        elif kind in ("object", "array"):
            depth += 1
        elif kind == "end":
            depth -= 1
        if depth > MOST_LEVELS:
            raise ParseError(gettext("The JSON is nested more than {limit} levels deep.").format(limit=MOST_LEVELS))
        if cost > budget:
            return False
        if depth <= 0:  # the value has ended, and the parser refuses anything after it
            break
    return True
