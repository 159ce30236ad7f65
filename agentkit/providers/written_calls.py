"""Tool calls that a model wrote in its own markup, and that its server passed on as text."""

import re
from collections.abc import Collection

from agentkit.text import find_json, unfenced

ADVICE = (
    "No tool ran, because that call was written as text. Make it through the tool-calling interface, "
    "or else answer in plain words."
)

NAMES_FOR_ARGUMENTS = {"arguments", "args", "parameters", "input"}

# How the chat templates of Hermes, Qwen, Llama, Mistral, Claude, DeepSeek, Kimi, Gemma and gpt-oss open a call.
_MARKUP = re.compile(
    r"<(tool_calls?|function_calls?)>|<function=|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>|```tool_(code|call)"
    r"|<[|\uff5c]tool[_\u2581]call|<\|channel\|>commentary to=|<[|\uff5c]DSML[|\uff5c]|\bfunctools\["
)
_CLOSING = ("</tool_call>", "</function_call>")
# As in `[refund(order="A1")]` and `refund{"order": "A1"}`.
_AS_CODE = re.compile(r"\[?(?:functions\.)?([\w-]+)(?:\((?:\w+=.*)?\)|\{.*\})\]?", re.DOTALL)


def has_markup(text: str, tools: Collection[str]) -> bool:
    """Whether it is a call, or holds one. An answer that only talks about the markup, or quotes it, is neither."""
    if not tools:
        return False
    text = text.strip()
    if _MARKUP.match(text) or _MARKUP.match(unfenced(text)):
        return True
    if not (opening := _MARKUP.search(text)):
        return text.endswith(_CLOSING) and is_bare_call(text.rpartition("</")[0], tools)
    before = text[: opening.start()]
    call = text[opening.start() :]
    is_quoted = before.count("`") % 2 == 1
    goes_on_with_data = text[opening.end() :].lstrip().startswith(("{", "[", "<"))
    is_whole = goes_on_with_data or call.endswith((">", "}", "]", "```"))
    return not is_quoted and is_whole and any(name in call for name in tools)


def is_bare_call(text: str, tools: Collection[str]) -> bool:
    """Whether it is only something like {"name": "refund", "arguments": {...}}, for one of these tools."""
    text = unfenced(text)
    if (as_code := _AS_CODE.fullmatch(text)) and as_code[1] in tools:
        return True
    return text.startswith(("{", "[")) and text.endswith(("}", "]")) and _is_a_call(next(find_json(text), None), tools)


def _is_a_call(value: object, tools: Collection[str]) -> bool:
    """In the shape of any protocol."""
    if isinstance(value, list):
        return bool(value) and _is_a_call(value[0], tools)
    if not isinstance(value, dict):
        return False
    if isinstance(name := value.get("name"), str) and name.removeprefix("functions.") in tools:
        return not value.keys().isdisjoint(NAMES_FOR_ARGUMENTS)
    return any(_is_a_call(value.get(key), tools) for key in ("tool_calls", "function", "function_call"))
