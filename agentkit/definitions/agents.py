import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentkit.conf import settings
from agentkit.definitions.budget import Budget
from agentkit.definitions.context import ToolContext
from agentkit.definitions.output import OutputType
from agentkit.definitions.tools import Tool, check_name
from agentkit.exceptions import ConfigurationError


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    name: str
    model: str = ""
    instructions: str | Callable[[ToolContext], str] = ""
    description: str = ""
    tools: Sequence[Tool[..., Any]] = ()
    budget: Budget = field(default_factory=Budget)
    output: Any = None
    output_checks: Sequence[Callable[[ToolContext, Any], bool | str]] = ()
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    fallback_models: Sequence[str] = ()
    tool_calling: Literal["native", "json"] = "native"
    access: str | Callable[[Any], bool] | None = None
    subjects: Callable[..., Any] | None = None

    output_type: OutputType | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_name(self.name, "an agent")
        for name in ("tools", "output_checks", "fallback_models"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise ConfigurationError(f"Agent {self.name!r} needs a list as its {name}, not {value!r}.")
            object.__setattr__(self, name, tuple(value))
        if problem := self._tools_problem() or self._model_problem() or self._options_problem():
            raise ConfigurationError(f"Agent {self.name!r} {problem}")
        object.__setattr__(self, "output_type", None if self.output in (None, str) else OutputType(self.output))

    def _tools_problem(self) -> str | None:
        names = set()
        for each in self.tools:
            if not isinstance(each, Tool):
                return f"was given {each!r}, which is not a tool. Decorate it with @tool."
            if each.name in names:
                return f"has two tools named {each.name!r}. Rename one with @tool(name=...)."
            names.add(each.name)
        return None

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
        return None

    def _options_problem(self) -> str | None:
        if not isinstance(self.budget, Budget):
            return f"needs budget=Budget(...), not {self.budget!r}."
        if not (isinstance(self.instructions, str) or callable(self.instructions)):
            return f"needs text, or a function of the context, as its instructions, not {self.instructions!r}."
        is_permission = isinstance(self.access, str) and "." in self.access
        if not (self.access in (None, "authenticated") or is_permission or callable(self.access)):
            return f'needs "authenticated", a permission or a function of the user as its access, not {self.access!r}.'
        if not (self.subjects is None or callable(self.subjects)):
            return "needs a function from the user to a queryset as its subjects."
        if not all(map(callable, self.output_checks)):
            return "needs functions of the context and the output as its output_checks."
        return None

    def find_tool(self, name: str) -> Tool[..., Any] | None:
        return next((each for each in self.tools if each.name == name), None)

    def default_model(self) -> str:
        if model := self.model or settings.DEFAULT_MODEL:
            return model
        raise ConfigurationError(
            f'Agent {self.name!r} has no model. Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].'
        )
