"""Writing out a JSON schema's `$ref`s, for a server that drops them."""

from typing import Any

from agentkit.text import referred_to

# Definitions that each use the next one twice would double the schema at every level.
MAX_NODES = 10_000

_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")


def inlined(schema: dict[str, Any]) -> dict[str, Any]:
    """A reference that recurses or leads elsewhere stays. A schema that would grow too large is left as it is."""
    inliner = _Inliner(schema)
    try:
        written = inliner.write({key: value for key, value in schema.items() if key not in _DEFINITIONS}, ("#",))
    except (OverflowError, RecursionError):
        return schema
    definitions = {key: schema[key] for key in _DEFINITIONS if key in schema and inliner.has_left_references}
    return {**written, **definitions}


class _Inliner:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes = 0
        self.has_left_references = False

    def write(self, node: Any, within: tuple[str, ...]) -> Any:
        """`within` holds the references that are being written out around this node."""
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise OverflowError
        if isinstance(node, list):
            return [self.write(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        written = {key: self._write_keyword(key, value, within) for key, value in node.items()}
        if not isinstance(reference := node.get("$ref"), str):
            return written
        if reference in within or (target := self._find(reference)) is None:
            self.has_left_references = True
            return written
        del written["$ref"]
        return {**self.write(target, (*within, reference)), **written}

    def _write_keyword(self, key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            return {name: self.write(each, within) for name, each in value.items()}
        return value if key in _DATA else self.write(value, within)

    def _find(self, reference: str) -> dict[str, Any] | None:
        found = referred_to(reference, self._root) if reference.startswith("#/") else None
        return found if isinstance(found, dict) else None
