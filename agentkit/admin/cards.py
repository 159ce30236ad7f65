"""The inbox's cards: what each shows, and the reading of what was typed into it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext

from agentkit.admin.base import pretty
from agentkit.engine.verbs import argument_changes
from agentkit.exceptions import InvalidInput
from agentkit.models import ToolExecution
from agentkit.text import as_text, referred_to

PREFIX = "argument."


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    text: str = ""
    choices: tuple[str, ...] = ()
    hint: str = ""


@dataclass(frozen=True)
class ApprovalCard:
    execution: ToolExecution

    @property
    def arguments(self) -> str:
        return pretty(self.execution.arguments_to_approve)

    @property
    def written(self) -> str:
        """Empty unless it differs from what will run."""
        execution = self.execution
        return "" if execution.arguments == execution.arguments_to_approve else pretty(execution.arguments)

    @property
    def preview(self) -> str:
        return "" if self.execution.preview is None else pretty(self.execution.preview)

    @property
    def fields(self) -> list[Field]:
        shown = self.execution.arguments_to_approve
        return [
            Field(PREFIX + name, name, _text_of(shown.get(name))) for name in argument_changes.editable(self.execution)
        ]

    def read(self, posted: Mapping[str, Any]) -> dict[str, Any] | None:
        """The arguments whose text has been changed."""
        shown = self.execution.arguments_to_approve
        changes = {}
        for key in posted:
            name = key.removeprefix(PREFIX)
            if key.startswith(PREFIX) and (typed := _tidy(posted[key])) != _tidy(_text_of(shown.get(name))):
                changes[name] = _argument_of(typed, shown.get(name))
        return changes or None


@dataclass(frozen=True)
class QuestionCard:
    execution: ToolExecution

    @property
    def _schema(self) -> dict[str, Any]:
        return self.execution.wait_terms.schema or {"type": "string"}

    @property
    def _rules(self) -> dict[str, dict[str, Any]]:
        """The schema of each field. An answer that is no object has one field, with no name."""
        rules = self._schema.get("properties") or {"": self._schema}
        return {
            name: referred_to(rule["$ref"], self._schema) | rule if "$ref" in rule else rule
            for name, rule in rules.items()
        }

    @property
    def fields(self) -> list[Field]:
        return [
            Field(
                PREFIX + name,
                name or gettext("Answer"),
                choices=tuple(map(as_text, _choices_of(rule))),
                hint=_hint_for(rule),
            )
            for name, rule in self._rules.items()
        ]

    def read(self, posted: Mapping[str, Any]) -> Any:
        """A field that is left empty is left out."""
        typed = {name: text for name in self._rules if (text := _tidy(posted.get(PREFIX + name, "")))}
        values = {name: _answer_of(text, self._rules[name]) for name, text in typed.items()}
        if "" not in self._rules:
            return values
        if not values:
            raise InvalidInput(gettext("The answer is empty."))
        return values[""]


def _argument_of(typed: str, was: Any) -> Any:
    """Where it may be text it stays so, and validation reads a number or a list in it as it does a model's."""
    if isinstance(was, str):
        return typed
    if not typed:
        return None
    return typed if was is None else _json_or_text(typed)


def _hint_for(rule: dict[str, Any]) -> str:
    forms = {
        "date": gettext("A date, such as 2026-01-31."),
        "date-time": gettext("A date and a time, such as 2026-01-31 14:30."),
        "integer": gettext("A whole number."),
        "number": gettext("A number, such as 12.50."),
        "array": gettext('A list in JSON, such as ["a", "b"].'),
        "object": gettext('An object in JSON, such as {"a": 1}.'),
    }
    kind = rule.get("anyOf", [rule])[0]
    form = forms.get(kind.get("format", "")) or forms.get(str(kind.get("type")))
    optional = gettext("It may be left empty.") if "default" in rule else ""
    return " ".join(filter(None, [rule.get("description"), form, optional]))


def _choices_of(rule: dict[str, Any]) -> list[Any]:
    return [True, False] if rule.get("type") == "boolean" else list(rule.get("enum", ()))


def _answer_of(typed: str, rule: dict[str, Any]) -> Any:
    for choice in _choices_of(rule):
        if as_text(choice) == typed:
            return choice
    takes_text = any(each.get("type") == "string" for each in [rule, *rule.get("anyOf", ())])
    return typed if takes_text else _json_or_text(typed)


def _text_of(value: Any) -> str:
    return "" if value is None else as_text(value)


def _tidy(typed: str) -> str:
    """Browsers post every line break as CRLF."""
    return "\n".join(typed.strip().splitlines())


def _json_or_text(typed: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(typed)
    return typed
