from collections.abc import Sequence
from typing import Any

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import tool


class Choice(Toolkit):
    """A tool that ends a speech with a decision, which its schema has validated."""

    def __init__(self, name: str, description: str, properties: dict[str, Any], required: Sequence[str]) -> None:
        schema = {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
        self.tools = [tool(_chosen, name=name, description=description, schema=schema, effect="read", terminal=True)]
        self.description = description

    def instructions(self, context: ToolContext) -> str:
        return f"You have the tool {self.tools[0].name}. {self.description}"


def _chosen(**arguments: Any) -> dict[str, Any]:
    return arguments


def one_of(names: Sequence[str]) -> dict[str, Any]:
    return {"type": "string", "enum": list(names)}
