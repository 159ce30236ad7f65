import inspect
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, get_args, overload

from django.utils.functional import cached_property

from agentkit.blocks import ToolSpec
from agentkit.definitions import schema_defaults
from agentkit.definitions.approval import Approval, check_permission_name
from agentkit.definitions.arguments import normalise
from agentkit.definitions.callables import Callee, names_taken_by
from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import Text, is_text
from agentkit.definitions.leniency import Refusal, mend
from agentkit.definitions.parameters import ExplicitParameters, HintedParameters, Parameters
from agentkit.definitions.patterns import without_patterns
from agentkit.exceptions import ConfigurationError, suggest

P = ParamSpec("P")
R = TypeVar("R")
Effect = Literal["external", "idempotent", "atomic", "read"]

logger = logging.getLogger(__name__)

# JSON text may hold more slips, which show only once it has been read.
MOST_MENDINGS = 5

_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Params):[ \t]*\n(?:[ \t].*\n?|\n)*", re.MULTILINE)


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
    description: Text | Callable[[], str]
    parameters: Parameters = field(repr=False)
    effect: Effect = "external"
    approval: Approval | None = None
    permission: str | None = None
    timeout: float | None = None
    private: bool = False
    terminal: bool = False
    max_calls: int | None = None
    background: bool = False

    # Set by agentkit's own kinds of tool.
    delegates_to: str = ""  # the agent whose child turn gives the result, in place of the function
    locked: bool = False  # not offered until another tool's `unlocks` names it
    unlocks: Callable[[dict[str, Any]], Iterable[str]] | None = None
    is_read_whole: bool = False  # its result is not cut at MAX_RESULT_CHARS
    on_submit: Callable[[Any], None] | None = None  # given the execution, in the commit that submits it

    def __post_init__(self) -> None:
        check_name(self.name, "a tool")
        check_permission_name(self.permission, f"The permission of tool {self.name!r}")
        if problem := self._problem():
            raise ConfigurationError(f"Tool {self.name!r} {problem}")

    def _problem(self) -> str | None:
        if self.effect not in get_args(Effect):
            return f"has the unknown effect {self.effect!r}. {suggest(self.effect, get_args(Effect))}"
        if self.effect == "atomic" and self.callee.is_async:
            return "is atomic, and Django has no async transactions. Make it a plain `def`."
        if not (is_text(self.description) or callable(self.description)):
            return f"needs text as its description, not {self.description!r}."
        if self.max_calls is not None and not (type(self.max_calls) is int and self.max_calls > 0):
            return f"needs a whole number of at least 1 as its max_calls, not {self.max_calls!r}."
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            return f"needs a positive number of seconds as its timeout, not {self.timeout!r}."
        if self.private and self.terminal:
            return "can't be both private and terminal: a terminal tool's result is the owner's answer."
        if self.background and self.terminal:
            return "can't be both background and terminal: its turn has gone on by the time that it has a result."
        misfit = self.callee.misfit if isinstance(self.parameters, HintedParameters) else None
        return self._approval_problem() or self.callee.problem or misfit

    def _approval_problem(self) -> str | None:
        if self.approval is None:
            return None
        if not isinstance(self.approval, Approval):
            return f"needs approval=Approval(...), not {self.approval!r}."
        if self.approval.preview and self.effect != "atomic":
            return 'has a preview, which runs it and rolls it back. That is safe only with effect="atomic".'
        if isinstance(self.parameters, HintedParameters | ExplicitParameters):
            return self.approval.misfit(self.parameters.names)
        return None

    @cached_property
    def callee(self) -> Callee:
        return Callee(self.function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[P, R]:
        return self.function

    def spec(self) -> ToolSpec:
        """In the language that is active."""
        description = str(self.description() if callable(self.description) else self.description)
        if self.max_calls:
            description = f"{description}\n\nIt can be called {self.call_limit}.".lstrip()
        schema = without_patterns(self.parameters.schema)
        schema.setdefault("properties", {})  # OpenAI refuses an object without them
        return {"name": self.name, "description": description, "parameters": schema}

    @property
    def call_limit(self) -> str:
        """`max_calls`, in the words that the model is told."""
        return f"at most {self.max_calls} {'time' if self.max_calls == 1 else 'times'} in one turn"

    def read(self, written: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the model meant, still as JSON, and the same validated. Raises ValueError, with a reason for it."""
        meant = written
        for _ in range(MOST_MENDINGS):
            try:
                return meant, self.parameters.validate(meant)
            except Refusal as refusal:
                if (mended := mend(meant, self.parameters.schema, refusal)) == meant:
                    raise
                meant = mended
        return meant, self.parameters.validate(meant)

    def with_defaults(self, validated: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self.parameters, HintedParameters):  # whose validation has filled them in
            return validated
        return schema_defaults.with_defaults(validated, self.parameters.schema, self.callee)

    def normalise(self, complete: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments, with their defaults, as data."""
        named = self.parameters.by_alias(complete) if isinstance(self.parameters, HintedParameters) else complete
        return normalise(named, written)

    def needs_approval(self, arguments: Mapping[str, Any], context: ToolContext | None) -> bool:
        if self.approval is None or self.approval.when is None:
            return self.approval is not None
        if not isinstance(self.parameters, HintedParameters | ExplicitParameters):
            # A remote tool's arguments weren't known when it was made. A misspelt one would always be None.
            known = {*self.parameters.schema.get("properties", {}), *arguments}
            if problem := self.approval.misfit(known):
                logger.warning("Tool %r asks for approval, since it %s", self.name, problem)
                return True
        return bool(self.ask(self.approval.when, arguments, context))

    def ask(self, function: Callable[..., Any], arguments: Mapping[str, Any], context: ToolContext | None) -> Any:
        """Call one of its Approval's functions with what that names."""
        names = names_taken_by(function)
        given = dict(arguments) if names is None else {name: arguments.get(name) for name in names}
        return function(**given | ({"ctx": context} if self.gives_context_to(function) else {}))

    def gives_context_to(self, function: Callable[..., Any] | None) -> bool:
        """An argument of the tool's own that is named `ctx` comes first."""
        is_named = function is not None and "ctx" in inspect.signature(function).parameters
        return is_named and "ctx" not in getattr(self.parameters, "names", ())

    @property
    def when_takes_context(self) -> bool:
        return self.approval is not None and self.gives_context_to(self.approval.when)

    @property
    def editable(self) -> list[str]:
        """The arguments that an approver may change, under the names that they are shown with."""
        names = self.approval.editable if self.approval else ()
        if names and isinstance(self.parameters, HintedParameters):
            return list(self.parameters.by_alias(dict.fromkeys(names)))
        return list(names)

    @property
    def takes_context(self) -> bool:
        return self.callee.context is not None

    def invoke(self, context: ToolContext, arguments: Mapping[str, Any]) -> object:
        """What the function returns, which may have yet to be awaited."""
        function: Callable[..., object] = self.function
        if (parameter := self.callee.context) is None:
            return function(**arguments)
        if parameter.kind is parameter.KEYWORD_ONLY:
            return function(**{parameter.name: context}, **arguments)
        return function(context, **arguments)


class Options(TypedDict, total=False):
    name: str
    description: Text
    schema: Mapping[str, Any]
    effect: Effect
    approval: Approval | None
    permission: str | None
    timeout: float | None
    private: bool
    terminal: bool
    max_calls: int | None
    background: bool


@overload
def tool(function: Callable[P, R], /, **options: Unpack[Options]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make any callable a tool. Its type hints give the schema, and its docstring the descriptions."""
    for option in options.keys() - Options.__annotations__.keys():
        raise ConfigurationError(f"@tool has no option {option!r}. {suggest(option, Options.__annotations__)}")
    if function is None:
        return lambda function: tool(function, **options)
    if isinstance(function, str):
        raise ConfigurationError(f"@tool takes its options by name, as in @tool(name={function!r}).")
    if not callable(function):
        remedy = "For a class method, make the tool after the class: tool(Shop.find). For a task, pass its function."
        raise ConfigurationError(f"@tool needs something that can be called, not {function!r}. {remedy}")

    callee = Callee(function)
    options = _inherited(callee) | options
    documented, of_parameters = _read_docstrings(callee.docstrings)
    description = options.pop("description", None)
    description = documented if description is None else description
    name = options.pop("name", callee.name)
    parameters: Parameters
    if "schema" in options:
        parameters = ExplicitParameters(name, options.pop("schema"), callee.bound)
    else:
        parameters = HintedParameters(name, callee, of_parameters)
    return Tool(function=function, name=name, description=description, parameters=parameters, **options)


def _inherited(callee: Callee) -> dict[str, Any]:
    """A tool that is made from another keeps its guards. A decorator may add effects, but a partial can't."""
    if (inner := callee.first_layer_of(Tool)) is None:
        return {}
    names = ["approval", "permission", "private", "max_calls"]
    if callee.beneath_partials is inner:
        names += ["effect", "timeout", "terminal", "background", "on_submit"]
    return {name: getattr(inner, name) for name in names}


def _read_docstrings(docstrings: list[str]) -> tuple[str, dict[str, str]]:
    """A tool's description, and those of its parameters."""
    import docstring_parser  # here, so that a project pays for it only once it has tools

    parts = []
    of_parameters: dict[str, str] = {}
    for docstring in docstrings:
        parsed = docstring_parser.parse(docstring)
        if not parsed.params:
            parts.append(docstring)
        elif _ARGS_SECTION.search(docstring):  # the parser would drop a paragraph that follows it
            parts.append(_ARGS_SECTION.sub("", docstring).strip())
        else:
            parts.append((parsed.description or "").strip())
        of_parameters |= {each.arg_name: each.description or "" for each in parsed.params}
    return "\n\n".join(filter(None, parts)), of_parameters
