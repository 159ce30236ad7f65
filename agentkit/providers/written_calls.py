"""Tool calls that a model wrote in its own markup, and that its server passed on as text."""

import re
from collections.abc import Collection

from agentkit.text import find_json

ADVICE = (
    "No tool ran, because that call was written as text. Make it through the tool-calling interface, "
    "or else answer in plain words."
)

# How the chat templates of Hermes, Qwen, Llama, Mistral, Claude, DeepSeek, Kimi, Gemma and gpt-oss open a call.
_MARKUP = re.compile(
    r"<(tool_calls?|function_calls?)>|<function=|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|```tool_(code|call)"
    r"|<[|\uff5c]tool[_\u2581]call|<\|channel\|>commentary to="
)
_FENCE = re.compile(r"\A```\w*\s|```\Z")


def has_markup(text: str, tools: Collection[str]) -> bool:
    """Whether it is a call, or ends in one. An answer that only talks about the markup, or quotes it, is neither."""
    if not tools:
        return False
    text = text.strip()
    if _MARKUP.match(text) or _MARKUP.match(_unfenced(text)):
        return True
    if not (opening := _MARKUP.search(text)):
        return False
    before, call = text[: opening.start()], text[opening.start() :]
    is_quoted = before.count("`") % 2 == 1
    return not is_quoted and call.endswith((">", "}", "]", "```")) and any(name in call for name in tools)


def is_bare_json(text: str, tools: Collection[str]) -> bool:
    """Whether it is only something like {"name": "refund", "arguments": {...}}, for one of these tools."""
    text = _unfenced(text.strip())
    if not (text.startswith(("{", "[")) and text.endswith(("}", "]"))):
        return False
    value = next(find_json(text), None)
    call = value[0] if isinstance(value, list) and value else value
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        return False
    return call["name"] in tools and ("arguments" in call or "parameters" in call)


def _unfenced(text: str) -> str:
    return _FENCE.sub("", text).strip()
