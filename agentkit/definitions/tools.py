import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, get_args, overload

from asgiref.sync import async_to_sync
from django.utils.functional import cached_property

from agentkit.blocks import ToolSpec
from agentkit.definitions import schema_defaults
from agentkit.definitions.approval import Approval, check_permission_name
from agentkit.definitions.arguments import normalise
from agentkit.definitions.context import ToolContext
from agentkit.definitions.parameters import ExplicitParameters, HintedParameters, Parameters, takes_context
from agentkit.exceptions import ConfigurationError, suggest

P = ParamSpec("P")
R = TypeVar("R")
Effect = Literal["external", "idempotent", "atomic", "read"]


def check_name(name: object, kind: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)):
        raise ConfigurationError(
            f"{name!r} can't name {kind}: providers take 1 to 64 ASCII letters, digits, '_' or '-'. Pass another name=."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[P, R]):
    """What `@tool` returns. Calling it calls the function."""

    function: Callable[P, R]
    name: str
    description: str | Callable[[], str]
    parameters: Parameters = field(repr=False)
    effect: Effect = "external"
    approval: Approval | None = None
    permission: str | None = None
    timeout: float | None = None
    private: bool = False
    terminal: bool = False

    # Set by agentkit's own kinds of tool.
    delegates_to: str = ""  # the agent whose child turn gives the result, in place of the function
    locked: bool = False  # not offered until another tool's `unlocks` names it
    unlocks: Callable[[dict[str, Any]], Iterable[str]] | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "a tool")
        check_permission_name(self.permission, f"The permission of tool {self.name!r}")
        if problem := self._problem():
            raise ConfigurationError(f"Tool {self.name!r} {problem}")

    def _problem(self) -> str | None:
        if self.effect not in get_args(Effect):
            return f"has the unknown effect {self.effect!r}. {suggest(self.effect, get_args(Effect))}"
        if self.effect == "atomic" and inspect.iscoroutinefunction(self.function):
            return "is atomic, and Django has no async transactions. Make it a plain `def`."
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            return f"needs a positive number of seconds as its timeout, not {self.timeout!r}."
        if self.private and self.terminal:
            return "can't be both private and terminal: a terminal tool's result is the owner's answer."
        if not isinstance(self.approval, Approval | None):
            return f"needs approval=Approval(...), not {self.approval!r}."
        if self.approval and self.approval.when and isinstance(self.parameters, HintedParameters | ExplicitParameters):
            known = self.parameters.names
            for name in _named_by(self.approval.when) or ():
                if name not in known:
                    return f"has no argument {name!r} for its Approval's `when`. {suggest(name, known)}"
        return None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def spec(self) -> ToolSpec:
        description = self.description() if callable(self.description) else self.description
        return {"name": self.name, "description": description, "parameters": self.parameters.schema}

    def with_defaults(self, validated: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self.parameters, HintedParameters):  # whose validation has filled them in
            return validated
        return schema_defaults.with_defaults(validated, self.parameters.schema, self.function)

    def normalise(self, complete: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments, with their defaults, as data."""
        named = self.parameters.by_alias(complete) if isinstance(self.parameters, HintedParameters) else complete
        return normalise(named, written)

    def needs_approval(self, arguments: Mapping[str, Any]) -> bool:
        if self.approval is None or self.approval.when is None:
            return self.approval is not None
        names = _named_by(self.approval.when)
        return bool(self.approval.when(**(arguments if names is None else {n: arguments.get(n) for n in names})))

    @cached_property
    def takes_context(self) -> bool:
        return takes_context(self.function)

    def invoke(self, context: ToolContext, arguments: Mapping[str, Any]) -> object:
        function: Callable[..., object] = self.function
        value = function(context, **arguments) if self.takes_context else function(**arguments)
        return async_to_sync(_awaited)(value) if inspect.isawaitable(value) else value


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


def _named_by(function: Callable[..., Any]) -> list[str] | None:
    """The names of a function's parameters, or None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters) else [each.name for each in parameters]


class Options(TypedDict, total=False):
    name: str
    description: str
    schema: Mapping[str, Any]
    effect: Effect
    approval: Approval | None
    permission: str | None
    timeout: float | None
    private: bool
    terminal: bool


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a tool. Its type hints give the schema, and its docstring the descriptions."""
    for option in options.keys() - Options.__annotations__.keys():
        raise ConfigurationError(f"@tool has no option {option!r}. {suggest(option, Options.__annotations__)}")
    if function is None:
        return lambda function: tool(function, **options)
    if not callable(function):
        raise ConfigurationError(f"@tool takes its options by name, as in @tool(name={function!r}).")

    import docstring_parser  # here, so that a project pays for it only once it has tools

    docstring = inspect.getdoc(function) or ""
    parsed = docstring_parser.parse(docstring)
    # With no parameter section to lift out, the docstring goes to the model whole.
    description = options.pop("description", (parsed.description or "").strip() if parsed.params else docstring)
    name = options.pop("name", getattr(function, "__name__", ""))
    parameters: Parameters
    if "schema" in options:
        parameters = ExplicitParameters(name, options.pop("schema"))
    else:
        parameters = HintedParameters(name, function, {p.arg_name: p.description or "" for p in parsed.params})
    return Tool(function=function, name=name, description=description, parameters=parameters, **options)
