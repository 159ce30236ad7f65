import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from inspect import iscoroutinefunction, signature
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from django.utils.functional import Promise, cached_property

from agentkit.conf import settings
from agentkit.definitions.budget import Budget
from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import Text, is_text
from agentkit.definitions.output import OutputType
from agentkit.definitions.skills import Skill, Skills
from agentkit.definitions.toolkit import Toolkit
from agentkit.definitions.tools import Tool, check_name
from agentkit.exceptions import ConfigurationError, shorten
from agentkit.text import clean

if TYPE_CHECKING:
    from agentkit.providers import Reply, Request

Check = Callable[[ToolContext, Any], bool | Text]
Middleware = Callable[[ToolContext, "Request", Callable[..., "Reply"]], "Reply"]

LONGEST_OUTAGE_TIMEOUT = timedelta(days=1)

# True while an agent's `tools` function runs. What it makes is made again for each turn.
is_choosing_tools: ContextVar[bool] = ContextVar("agentkit_is_choosing_tools", default=False)


def is_model_name(model: object) -> bool:
    return isinstance(model, str) and len(model) <= 200 and all(model.partition(":")) and clean(model) == model


def is_middleware(function: object) -> bool:
    return is_plain_function(function, of=3)


def is_plain_function(function: object, *, of: int) -> bool:
    """Whether it can be called with this many arguments, and need not be awaited."""
    if not callable(function) or iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__):
        return False
    try:
        signature(function).bind(*range(of))
    except TypeError:
        return False
    return True


class OffersTool(Protocol):
    @property
    def as_tool(self) -> Tool[..., Any]: ...


AnyTool = Tool[..., Any] | OffersTool


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    name: str
    model: str | Callable[[ToolContext], str | None] = ""
    instructions: Text | Callable[[ToolContext], Text] = ""
    description: Text = ""
    tools: Sequence[AnyTool] | Callable[[ToolContext], Iterable[AnyTool]] = ()
    skills: Sequence[Skill] = ()
    sub_agents: Sequence["Agent"] = ()
    toolkits: Sequence[Toolkit] = ()
    budget: Budget = field(default_factory=Budget)
    output: Any = None
    output_checks: Sequence[Check] = ()
    input_checks: Sequence[Check] = ()
    middleware: Sequence[Middleware] = ()
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    fallback_models: Sequence[str] = ()
    outage_timeout: timedelta | float | None = None
    tool_calling: Literal["native", "json"] = "native"
    context_window: int | None = None
    access: str | Callable[..., bool] | None = None
    subjects: Callable[..., Any] | None = None
    allow_edits: bool = False

    def __post_init__(self) -> None:
        check_name(self.name, "an agent")
        kinds = {"skills": Skill, "sub_agents": Agent, "toolkits": Toolkit, "fallback_models": str}
        tools = [] if self.chooses_tools else ["tools"]
        for name in (*tools, "output_checks", "input_checks", "middleware", *kinds):
            value = getattr(self, name)
            kind = kinds.get(name, object)
            if not (isinstance(value, list | tuple) and all(isinstance(each, kind) for each in value)):
                of = f" of {kind.__name__}" if name in kinds else ""
                raise ConfigurationError(f"Agent {self.name!r} needs a list{of} as its {name}, not {value!r}.")
            object.__setattr__(self, name, tuple(value))
        if problem := self._model_problem() or self._async_problem() or self._options_problem():
            raise ConfigurationError(f"Agent {self.name!r} {problem}")
        # Built now, so that a bad definition fails at start-up.
        _ = self.all_tools, self.output_type

    def _model_problem(self) -> str | None:
        for model in self.named_models:
            if not is_model_name(model):
                return f'needs a model in the form "provider:name", such as "openai:gpt-5-mini", not {model!r}.'
        try:
            json.dumps(dict(self.model_settings), allow_nan=False)
        except (TypeError, ValueError) as error:
            return f"needs a dictionary of JSON values as its model_settings: {error}."
        if self.outage_timeout is not None and not 0 < self.outage_seconds <= LONGEST_OUTAGE_TIMEOUT.total_seconds():
            return f"needs a timedelta or seconds, up to a day, as its outage_timeout, not {self.outage_timeout!r}."
        if self.tool_calling not in ("native", "json"):
            return f'needs "native" or "json" as its tool_calling, not {self.tool_calling!r}.'
        if self.context_window is not None and not (type(self.context_window) is int and self.context_window > 0):
            return f"needs a number of tokens as its context_window, not {self.context_window!r}."
        return None

    def _async_problem(self) -> str | None:
        functions = {name: [getattr(self, name)] for name in ("model", "tools", "instructions", "access", "subjects")}
        functions |= {name: getattr(self, name) for name in ("output_checks", "input_checks", "middleware")}
        for name, given in functions.items():
            if any(map(iscoroutinefunction, given)):
                return f"needs a plain function, not an async one, in its {name}."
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
        if not isinstance(self.allow_edits, bool):
            return f"needs True or False as its allow_edits, not {self.allow_edits!r}."
        if not all(map(callable, self.output_checks)):
            return "needs functions of the context and the output as its output_checks."
        if not all(is_plain_function(each, of=2) for each in self.input_checks):
            return "needs plain functions of the context and the text as its input_checks."
        if not all(map(is_middleware, self.middleware)):
            return "needs plain functions of the context, the request and get_reply as its middleware."
        if len({skill.key for skill in self.skills}) < len(self.skills):
            return "has two skills with the same key."
        return None

    @property
    def named_models(self) -> list[str]:
        """Those that are known without a context."""
        return [*([] if callable(self.model) or not self.model else [self.model]), *self.fallback_models]

    @property
    def outage_seconds(self) -> float:
        timeout = self.outage_timeout
        if isinstance(timeout, timedelta):
            return timeout.total_seconds()
        return timeout if timeout and type(timeout) in (int, float) else 0

    @property
    def chooses_tools(self) -> bool:
        """Whether its `tools` is a function. A tool can be called too, but one that is not in a list is a mistake."""
        return callable(self.tools) and not isinstance(getattr(self.tools, "as_tool", self.tools), Tool)

    def with_tools_for(self, context: ToolContext) -> Self:
        """A copy whose tools are those that its function gives for this context."""
        assert callable(self.tools)
        token = is_choosing_tools.set(True)
        try:
            chosen = self.tools(context)
            if not isinstance(chosen, Iterable):
                kind = type(chosen).__name__
                raise ConfigurationError(f"The tools function of agent {self.name!r} must return a list, not {kind}.")
            return replace(self, tools=list(chosen))
        finally:
            is_choosing_tools.reset(token)

    def model_for(self, context: ToolContext) -> str:
        """What its function gives for this context. Nothing stands for the default."""
        assert callable(self.model)
        if (model := self.model(context)) and not is_model_name(model):
            raise ConfigurationError(
                f'The model function of agent {self.name!r} must return "provider:name", not {shorten(repr(model))}.'
            )
        return model or ""

    @cached_property
    def all_toolkits(self) -> Sequence[Toolkit]:
        return [*([Skills(self.skills)] if self.skills else []), *self.toolkits]

    @cached_property
    def all_tools(self) -> Mapping[str, Tool[..., Any]]:
        """Without those that a function chooses."""
        given = [] if callable(self.tools) else [getattr(each, "as_tool", each) for each in self.tools]
        brought = [each for toolkit in self.all_toolkits for each in toolkit.tools]
        found: dict[str, Tool[..., Any]] = {}
        for each in [*given, *(agent._as_delegate() for agent in self.sub_agents), *brought]:
            if isinstance(each, Toolkit):
                problem = f"has the toolkit {type(each).__name__} among its tools. Give it in toolkits=[...]."
            elif not isinstance(each, Tool):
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

    def default_model(self, inherited: str = "", *, tenant: str = "") -> str:
        """For a new turn. It is empty if the project's code has a say, which a worker will then ask."""
        if callable(self.model) or (not self.model and tenant and settings.TENANT_SETTINGS):
            return ""
        if model := self.model or settings.DEFAULT_MODEL or inherited:
            return model
        raise self.no_model()

    def no_model(self) -> ConfigurationError:
        return ConfigurationError(
            f'Agent {self.name!r} has no model. Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].'
        )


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
