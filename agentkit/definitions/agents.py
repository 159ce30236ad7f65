import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

from django.utils.functional import Promise, cached_property

from agentkit.conf import settings
from agentkit.definitions.budget import Budget
from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import Text, is_text
from agentkit.definitions.output import OutputType
from agentkit.definitions.skills import Skill, Skills
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import Tool, check_name
from agentkit.exceptions import ConfigurationError

Check = Callable[[ToolContext, Any], bool | Text]


class OffersTool(Protocol):
    @property
    def as_tool(self) -> Tool[..., Any]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    name: str
    model: str = ""
    instructions: Text | Callable[[ToolContext], Text] = ""
    description: Text = ""
    tools: Sequence[Tool[..., Any] | OffersTool] = ()
    skills: Sequence[Skill] = ()
    sub_agents: Sequence["Agent"] = ()
    toolkits: Sequence[Toolkit] = ()
    budget: Budget = field(default_factory=Budget)
    output: Any = None
    output_checks: Sequence[Check] = ()
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    fallback_models: Sequence[str] = ()
    tool_calling: Literal["native", "json"] = "native"
    context_window: int | None = None
    access: str | Callable[..., bool] | None = None
    subjects: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "an agent")
        kinds = {"skills": Skill, "sub_agents": Agent, "toolkits": Toolkit, "fallback_models": str}
        for name in ("tools", "output_checks", *kinds):
            value, kind = getattr(self, name), kinds.get(name, object)
            if not (isinstance(value, list | tuple) and all(isinstance(each, kind) for each in value)):
                of = f" of {kind.__name__}" if name in kinds else ""
                raise ConfigurationError(f"Agent {self.name!r} needs a list{of} as its {name}, not {value!r}.")
            object.__setattr__(self, name, tuple(value))
        if problem := self._model_problem() or self._options_problem():
            raise ConfigurationError(f"Agent {self.name!r} {problem}")
        # Built now, so that a bad definition fails at start-up.
        _ = self.all_tools, self.output_type

    def _model_problem(self) -> str | None:
        for model in ([self.model] if self.model else []) + list(self.fallback_models):
            if not (isinstance(model, str) and len(model) <= 200 and all(model.partition(":"))):
                return f'needs a model in the form "provider:name", such as "openai:gpt-5-mini", not {model!r}.'
        try:
            json.dumps(dict(self.model_settings), allow_nan=False)
        except (TypeError, ValueError) as error:
            return f"needs a dictionary of JSON values as its model_settings: {error}."
        if self.tool_calling not in ("native", "json"):
            return f'needs "native" or "json" as its tool_calling, not {self.tool_calling!r}.'
        if self.context_window is not None and not (type(self.context_window) is int and self.context_window > 0):
            return f"needs a number of tokens as its context_window, not {self.context_window!r}."
        return None

    def _options_problem(self) -> str | None:
        if not isinstance(self.budget, Budget):
            return f"needs budget=Budget(...), not {self.budget!r}."
        if not (is_text(self.instructions) or callable(self.instructions)):
            return f"needs text, or a function of the context, as its instructions, not {self.instructions!r}."
        is_permission = isinstance(self.access, str) and "." in self.access
        if not (self.access in (None, "authenticated") or is_permission or callable(self.access)):
            return f'needs "authenticated", a permission or a function of the user as its access, not {self.access!r}.'
        if not (self.subjects is None or callable(self.subjects)):
            return "needs a function from the user to a queryset as its subjects."
        if not all(map(callable, self.output_checks)):
            return "needs functions of the context and the output as its output_checks."
        if len({skill.key for skill in self.skills}) < len(self.skills):
            return "has two skills with the same key."
        return None

    @cached_property
    def all_toolkits(self) -> Sequence[Toolkit]:
        return [*([Skills(self.skills)] if self.skills else []), *self.toolkits]

    @cached_property
    def all_tools(self) -> Mapping[str, Tool[..., Any]]:
        given = [getattr(each, "as_tool", each) for each in self.tools]
        brought = [each for toolkit in self.all_toolkits for each in toolkit.tools]
        found: dict[str, Tool[..., Any]] = {}
        for each in [*given, *(agent._as_delegate() for agent in self.sub_agents), *brought]:
            if not isinstance(each, Tool):
                problem = f"was given {each!r}, which is not a tool. Decorate it with @tool."
            elif each.name not in found:
                found[each.name] = each
                continue
            elif each in brought and each.function is found[each.name].function:
                continue
            else:
                problem = f"has two tools named {each.name!r}. Rename one with @tool(name=...)."
            raise ConfigurationError(f"Agent {self.name!r} {problem}")
        return found

    @cached_property
    def all_checks(self) -> Sequence[Callable[[ToolContext, Any], bool | str]]:
        checks = [*self.output_checks, *(toolkit.check for toolkit in self.all_toolkits if toolkit.checks_output)]
        return [partial(_ruling_of, check) for check in checks]

    @cached_property
    def output_type(self) -> OutputType | None:
        return None if self.output in (None, str) else OutputType(self.output)

    def _as_delegate(self) -> Tool[..., Any]:
        def description() -> str:
            return str(self.description or f"Give a task to the agent {self.name}.")

        return Tool(
            function=_never_called, name=self.name, description=description, parameters=_Task(), delegates_to=self.name
        )

    def default_model(self, inherited: str = "") -> str:
        if model := self.model or settings.DEFAULT_MODEL or inherited:
            return model
        raise ConfigurationError(
            f'Agent {self.name!r} has no model. Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].'
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Directed(Agent):
    """An agent whose steps are chosen by code. `direct` is called inside the fence wherever a model would be
    asked, and must open calls, park the turn or end it."""

    direct: Callable[[Any], None]


class _Task:
    """The parameters of a sub-agent, as a tool."""

    _about = "What to do, with all that is needed to do it. The agent sees nothing else."
    schema = {"type": "object", "properties": {"task": {"type": "string", "description": _about}}, "required": ["task"]}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not (isinstance(task := arguments.get("task"), str) and task.strip()):
            raise ValueError("task: it must be some text")
        return arguments


def _ruling_of(check: Check, context: ToolContext, output: Any) -> bool | str:
    ruling = check(context, output)
    return str(ruling) if isinstance(ruling, Promise) else ruling


def _never_called(task: str) -> None:
    """A child turn gives the result."""
