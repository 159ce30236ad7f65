"""The reference has an entry for every public name, and each entry agrees with the code.

An entry is a heading with the dotted name in backticks. A function's or class's entry then has its signature in a
`pyi` block, as `def name(...) -> ...` or `class Name(...)`, and a line that starts with "**Raises**".
"""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from typing import is_typeddict

import pytest
from django.db.models import Model
from django.dispatch import Signal

from agentkit import blocks, exceptions, signals
from tests.support.processes import ROOT
from tests.test_public_names import PUBLIC


def defined_in(module, is_wanted):
    return [f"{module.__name__}.{name}" for name, value in vars(module).items() if name[0] != "_" and is_wanted(value)]


NAMES = [
    *(f"{module}.{name}" for module, names in PUBLIC.items() for name in names.split()),
    *defined_in(exceptions, lambda value: inspect.isclass(value) and issubclass(value, exceptions.AgentkitError)),
    *defined_in(signals, lambda value: isinstance(value, Signal)),
    *defined_in(blocks, lambda value: value is blocks.Block or getattr(value, "__module__", "") == blocks.__name__),
    "agentkit.toolkits.mcp.MCPServer",
]

ENTRIES = [
    (name, text)
    for page in sorted((ROOT / "docs/reference").glob("*.md"))
    for name, text in re.findall(r"(?ms)^#{2,3} `(agentkit\.[\w.]+)`\n(.*?)(?=^#{1,3} |\Z)", page.read_text())
]


def look_up(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def is_table(value):
    return inspect.isclass(value) and issubclass(value, Model)


def has_signature(value):
    return (inspect.isfunction(value) or inspect.isclass(value)) and not (is_table(value) or is_typeddict(value))


def parse_signature(text):
    """A stub function for one `def` or `class` line, which may be wrapped."""
    (function,) = ast.parse(re.sub(r"^class ", "def ", text.strip()) + ": ...").body
    return function


def outline_of_stub(function):
    """Its parameters' names, kinds and defaults. A default that is no literal is only known to exist."""
    for each in ast.walk(function):
        if isinstance(each, ast.arg):
            each.annotation = None

    def value_of(default):
        try:
            return ast.Constant(repr(ast.literal_eval(default)))
        except ValueError:
            return ast.Constant("Ellipsis")

    function.args.defaults = [value_of(each) for each in function.args.defaults]
    function.args.kw_defaults = [each and value_of(each) for each in function.args.kw_defaults]
    return ast.unparse(function.args)


def outline_of(value):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    for index, each in enumerate(parameters):
        if each.default is not each.empty and not is_literal(each.default):
            parameters[index] = each.replace(default=...)
    return outline_of_stub(parse_signature(f"def stub{inspect.Signature(parameters)}"))


def is_literal(value):
    try:
        return ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        return False


def raised_by(value):
    """The errors of ours that its own source names in a `raise`. Those of the functions that it calls are unknown."""
    source = textwrap.dedent(inspect.getsource(value))
    return {name for name in re.findall(r"\braise (\w+)\(", source) if hasattr(exceptions, name)}


def test_every_public_name_has_one_entry_and_nothing_else_has_any():
    assert sorted(name for name, _ in ENTRIES) == sorted(NAMES)


@pytest.mark.parametrize(("name", "text"), ENTRIES, ids=[name for name, _ in ENTRIES])
def test_an_entry_agrees_with_the_code(name, text):
    value = look_up(name)
    assert text.strip()
    if is_table(value):
        assert [field.name for field in value._meta.concrete_fields if f"`{field.name}`" not in text] == []
    elif is_typeddict(value):
        assert [key for key in value.__annotations__ if f"`{key}`" not in text] == []
    elif has_signature(value):
        stub = parse_signature(re.search(r"(?s)```pyi\n(.*?)```", text)[1])
        assert stub.name == name.rpartition(".")[2]
        assert outline_of_stub(stub) == outline_of(value)
        if not name.startswith("agentkit.exceptions."):
            raises = re.search(r"(?ms)^\*\*Raises\*\*.*", text)[0]
            assert [error for error in raised_by(value) if f"`{error}`" not in raises] == []
